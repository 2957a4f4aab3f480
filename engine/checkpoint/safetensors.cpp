#include "engine/checkpoint/safetensors.h"

#include <ATen/ATen.h>
#include <crc32c/crc32c.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <bit>

#include "dtengine/error.h"
#include "dtengine/io/files.h"
#include "dtengine/io/json.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kLargestHeader = 100'000'000;  // The reference implementation's limit.
constexpr std::string_view kChecksumOpening = R"({"__metadata__":{"crc32c":")";
constexpr size_t kChecksumDigits = 8;

const std::map<std::string, at::ScalarType>& types_by_name() {
  static const std::map<std::string, at::ScalarType> kTypes = {
      {"F64", at::kDouble}, {"F32", at::kFloat}, {"F16", at::kHalf},  {"BF16", at::kBFloat16},
      {"I64", at::kLong},   {"I32", at::kInt},   {"I16", at::kShort}, {"I8", at::kChar},
      {"U8", at::kByte},    {"BOOL", at::kBool}};
  return kTypes;
}

std::string type_name(const std::string& name, const at::Tensor& tensor) {
  for (const auto& [spelling, type] : types_by_name()) {
    if (type == tensor.scalar_type()) return spelling;
  }
  throw Error(concat("cannot save '", name, "', which is of type ", tensor.scalar_type()));
}

std::string checksum_text(uint32_t crc) {
  return fmt::format("{:08x}", crc);
}

std::string checksum_of(std::span<const std::string_view> parts) {
  uint32_t crc = 0;
  for (const std::string_view part : parts) {
    crc = crc32c::Extend(crc, reinterpret_cast<const uint8_t*>(part.data()), part.size());
  }
  return checksum_text(crc);
}

void verify_checksum(const ByteSource& file) {
  const size_t covered = kLengthBytes + kChecksumOpening.size() + kChecksumDigits;
  const std::string start = file.size() < covered ? "" : file.text(kLengthBytes, covered - kLengthBytes);
  if (!start.starts_with(kChecksumOpening)) throw InputError("the file has no checksum");
  uint32_t crc = 0;
  std::vector<uint8_t> chunk(std::min<uint64_t>(file.size(), size_t{1} << 18U));
  for (uint64_t offset = covered; offset < file.size(); offset += chunk.size()) {
    const size_t count = std::min<uint64_t>(chunk.size(), file.size() - offset);
    file.read(offset, count, chunk.data());
    crc = crc32c::Extend(crc, chunk.data(), count);
  }
  if (!start.ends_with(checksum_text(crc)))
    throw InputError("the checksum does not match, so the file is cut short or damaged");
}

uint64_t whole_number(const nlohmann::json& number) {
  if (!number.is_number_unsigned() || number.get<uint64_t>() > INT64_MAX) {
    throw InputError("a size or an offset is not an integer in range");
  }
  return number.get<uint64_t>();
}

/// `unclaimed` keeps overlapping entries from making a small file enormous.
at::Tensor read_tensor(const nlohmann::json& entry, const ByteSource& file, uint64_t data_start,
                       uint64_t& unclaimed) {
  const auto type = types_by_name().find(entry.at("dtype").get<std::string>());
  if (type == types_by_name().end())
    throw InputError("the tensor's type, " + entry.at("dtype").dump() + ", is not supported");

  std::vector<int64_t> shape;
  uint64_t bytes = c10::elementSize(type->second);
  uint64_t extent = bytes;  // As `bytes`, but not hidden by a dimension of 0.
  for (const auto& length : entry.at("shape").get_ref<const nlohmann::json::array_t&>()) {
    shape.push_back(static_cast<int64_t>(whole_number(length)));
    if (__builtin_mul_overflow(extent, std::max<int64_t>(shape.back(), 1), &extent) || extent > INT64_MAX) {
      throw InputError("the tensor's shape is impossibly large");
    }
    bytes *= shape.back();
  }
  const uint64_t begin = whole_number(entry.at("data_offsets").at(0));
  const uint64_t end = whole_number(entry.at("data_offsets").at(1));
  if (end > file.size() - data_start)
    throw InputError("the file ends before its data does, so it is cut short");
  if (begin > end || end - begin != bytes) throw InputError("the tensor's offsets do not fit its shape");
  if (bytes > unclaimed) throw InputError("the tensor's data overlaps another tensor's");
  unclaimed -= bytes;

  const bool is_bool = type->second == at::kBool;  // Any byte but 0 and 1 would be undefined in a bool.
  const at::Tensor tensor = at::empty(shape, is_bool ? at::kByte : type->second);
  file.read(data_start + begin, bytes, tensor.data_ptr());
  return tensor.to(type->second);
}

}  // namespace

void write_safetensors(const fs::path& path, const TensorFile& file, Checksum checksum) {
  Json header = {{"__metadata__", Json::object()}};
  if (checksum == Checksum::kRequired) header["__metadata__"]["crc32c"] = std::string(kChecksumDigits, '0');
  for (const auto& [key, text] : file.metadata) header["__metadata__"].emplace(key, text);

  // Widest type first, so that every tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, at::Tensor>> tensors(file.tensors.begin(), file.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& item) { return item.second.element_size(); });
  std::vector<std::string_view> parts(2);
  size_t offset = 0;
  for (auto& [name, tensor] : tensors) {
    tensor = tensor.detach().cpu().contiguous();
    header[name] = {{"dtype", type_name(name, tensor)},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    parts.emplace_back(static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes());
    offset += tensor.nbytes();
  }

  std::string text = json_text(header);
  text.append((kLengthBytes - (text.size() % kLengthBytes)) % kLengthBytes, ' ');
  if (checksum == Checksum::kRequired) {
    parts[1] = std::string_view(text).substr(kChecksumOpening.size() + kChecksumDigits);
    text.replace(kChecksumOpening.size(), kChecksumDigits, checksum_of(parts));
  }
  const uint64_t length = text.size();
  parts[0] = {reinterpret_cast<const char*>(&length), kLengthBytes};
  parts[1] = text;
  write_atomically(path, parts);
}

TensorFile parse_safetensors(const ByteSource& bytes, Checksum checksum) {
  if (bytes.size() <= kLengthBytes)
    throw InputError(concat("the file has only ", counted(static_cast<int64_t>(bytes.size()), "byte")));
  if (checksum == Checksum::kRequired) verify_checksum(bytes);
  uint64_t length = 0;
  bytes.read(0, kLengthBytes, &length);
  if (bytes.text(kLengthBytes, 1) != "{" || length > kLargestHeader)
    throw InputError("this is not a safetensors file");
  const uint64_t data_start = kLengthBytes + length;
  if (data_start > bytes.size()) throw InputError("the file ends within its header, so it is cut short");

  TensorFile file;
  uint64_t unclaimed = bytes.size() - data_start;
  try {
    const auto header = nlohmann::json::parse(bytes.text(kLengthBytes, length));
    for (const auto& [name, entry] : header.items()) {
      try {
        if (name != "__metadata__") file.tensors[name] = read_tensor(entry, bytes, data_start, unclaimed);
      } catch (const InputError&) {
        rethrow_with_context("tensor '" + name + "'");
      }
      if (name == "__metadata__" && !entry.is_null()) entry.get_to(file.metadata);
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError(concat("the file's header is damaged (", error.what(), ")"));
  }
  if (unclaimed > 0) throw InputError(concat("the file has ", unclaimed, " bytes that belong to no tensor"));
  return file;
}

TensorFile read_safetensors(const fs::path& path) {
  const File file = File::open_to_read(path);
  try {
    return parse_safetensors(file);
  } catch (...) {
    rethrow_with_context(display_path(path));
  }
}

std::map<std::string, std::string> read_safetensors_metadata(const fs::path& path) {
  const File file = File::open_to_read(path);
  uint64_t length = 0;
  file.read(0, {reinterpret_cast<uint8_t*>(&length), kLengthBytes});
  std::vector<uint8_t> header(std::min(length, kLargestHeader));
  file.read(kLengthBytes, header);
  try {
    return nlohmann::json::parse(header).at("__metadata__").get<std::map<std::string, std::string>>();
  } catch (const nlohmann::json::exception& error) {
    throw InputError(concat(display_path(path), ": its header is damaged (", error.what(), ")"));
  }
}

bool matches_its_checksum(const fs::path& path) try {
  verify_checksum(File::open_to_read(path));
  return true;
} catch (const InputError&) {
  return false;
}

std::string tensors_checksum(const NamedTensors& tensors) {
  std::vector<at::Tensor> plain;
  std::vector<std::string_view> parts;
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor& values = plain.emplace_back(tensor.detach().cpu().contiguous());
    parts.insert(parts.end(), {name, {static_cast<const char*>(values.const_data_ptr()), values.nbytes()}});
  }
  return checksum_of(parts);
}

void add_with_prefix(NamedTensors& all, const std::string& prefix, const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) all[prefix + name] = tensor;
}

NamedTensors with_prefix(const NamedTensors& all, const std::string& prefix) {
  NamedTensors part;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = tensor;
  }
  return part;
}

}  // namespace dtengine
