#include <openjpeg.h>

#include <cmath>
#include <memory>

#include "dtengine/io/formats.h"
#include "images/memory_stream.h"

namespace dtengine {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<opj_stream_t> openjpeg_stream(MemoryStream& source) {
  Owned<opj_stream_t> stream(opj_stream_default_create(OPJ_TRUE), &opj_stream_destroy);
  opj_stream_set_user_data(stream.get(), &source, nullptr);
  opj_stream_set_user_data_length(stream.get(), source.file.size());
  opj_stream_set_read_function(stream.get(), [](void* buffer, OPJ_SIZE_T wanted, void* handle) {
    const size_t count = MemoryStream::of(handle).read(buffer, wanted);
    return count > 0 ? count : SIZE_MAX;
  });
  opj_stream_set_skip_function(stream.get(), [](OPJ_OFF_T count, void* handle) {
    MemoryStream::of(handle).position += count;
    return count;
  });
  opj_stream_set_seek_function(stream.get(), [](OPJ_OFF_T position, void* handle) -> OPJ_BOOL {
    MemoryStream::of(handle).position = position;
    return OPJ_TRUE;
  });
  return stream;
}

void luma_and_chroma_to_rgb(std::vector<float>& values, size_t channels, float middle) {
  for (size_t at = 0; at < values.size(); at += channels) {
    const float luma = values[at];
    const float blue = values[at + 1] - middle;
    const float red = values[at + 2] - middle;
    values[at] = luma + (1.402F * red);
    values[at + 1] = luma - (0.344136F * blue) - (0.714136F * red);
    values[at + 2] = luma + (1.772F * blue);
  }
}

StoredImage interleaved(const opj_image_t& planes, Size size) {
  const opj_image_comp_t& first = planes.comps[0];
  const auto channels = static_cast<int>(planes.numcomps);
  if (channels > 4 || (channels % 2 == 0 && planes.comps[channels - 1].alpha == 0))
    throw_lost_bands("JPEG 2000 file", channels);
  DeepImage image{.size = size, .channels = channels};
  if (first.sgnd != 0) image.kind = Levels::Kind::kSigned;
  if (first.sgnd == 0 && first.prec != 16) image.white = std::exp2(first.prec) - 1;
  auto& values = image.values.emplace<std::vector<float>>();
  values.reserve(static_cast<size_t>(size.height) * size.width * channels);
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      for (const opj_image_comp_t& plane : std::span(planes.comps, channels)) {
        if (plane.data == nullptr || plane.w == 0 || plane.h == 0)
          throw_damaged("JPEG 2000 file", "a band is empty");
        const auto place = (y * plane.h / size.height * plane.w) + (x * plane.w / size.width);
        values.push_back(static_cast<float>(plane.data[place]));
      }
    }
  }
  if (channels >= 3 && (planes.color_space == OPJ_CLRSPC_SYCC || planes.comps[1].dx > first.dx))
    luma_and_chroma_to_rgb(values, channels, std::exp2(static_cast<float>(first.prec - 1)));
  if (first.prec > 8 || first.sgnd != 0) return {.pixels = std::move(image)};
  return {.pixels = image.to_8_bits(std::nullopt)};
}

}  // namespace

StoredImage decode_jpeg_2000(Bytes file) {
  MemoryStream source{.file = file};
  const Owned<opj_stream_t> stream = openjpeg_stream(source);
  const Owned<opj_codec_t> codec(opj_create_decompress(file[0] == 0xFF ? OPJ_CODEC_J2K : OPJ_CODEC_JP2),
                                 &opj_destroy_codec);
  opj_set_error_handler(
      codec.get(),
      [](const char* message, void* handle) {
        std::string& error = MemoryStream::of(handle).error;
        if (error.empty()) error = std::string(message).substr(0, std::string_view(message).find('\n'));
      },
      &source);
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  opj_image_t* opened = nullptr;
  const bool has_header = opj_setup_decoder(codec.get(), &parameters) != 0 &&
                          opj_read_header(stream.get(), codec.get(), &opened) != 0;
  const Owned<opj_image_t> planes(opened, &opj_image_destroy);
  if (!has_header || planes->numcomps == 0) throw_damaged("JPEG 2000 file", source.error);
  if (planes->numcomps > 4) throw_lost_bands("JPEG 2000 file", planes->numcomps);
  const Size size{.height = static_cast<int>(planes->comps[0].h),
                  .width = static_cast<int>(planes->comps[0].w)};
  Image::check_size(size);
  if (opj_decode(codec.get(), stream.get(), planes.get()) == 0) throw_damaged("JPEG 2000 file", source.error);
  return interleaved(*planes, size);
}

}  // namespace dtengine
