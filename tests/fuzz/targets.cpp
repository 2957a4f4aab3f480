#include "tests/fuzz/targets.h"

#include "dtengine/io/class_file.h"
#include "dtengine/io/encoding.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/formats.h"
#include "dtengine/io/orientation.h"
#include "engine/checkpoint/torch_file.h"
#include "engine/experiment/onnx_target.h"
#include "engine/model/saved_weights.h"
#include "engine/plugins/stamp.h"
#include "engine/train/run_state.h"
#include "engine/util/item_reader.h"
#include "plugins/datasets/box_list/box_table.h"
#include "plugins/datasets/cifar/cifar_file.h"
#include "plugins/datasets/coco/coco_file.h"
#include "plugins/datasets/create_ml/create_ml_file.h"
#include "plugins/datasets/cvat/cvat_file.h"
#include "plugins/datasets/idx/idx_file.h"
#include "plugins/datasets/label_studio/label_studio_file.h"
#include "plugins/datasets/labelme/labelme_file.h"
#include "plugins/datasets/list/list_file.h"
#include "plugins/datasets/list/list_labels.h"
#include "plugins/datasets/list/list_separators.h"
#include "plugins/datasets/lmdb/lmdb_file.h"
#include "plugins/datasets/masks/mask_class_table.h"
#include "plugins/datasets/masks/mask_list.h"
#include "plugins/datasets/rle_list/rle_table.h"
#include "plugins/datasets/voc/voc_file.h"
#include "plugins/datasets/vott/vott_file.h"
#include "plugins/datasets/webdataset/shard_index.h"
#include "plugins/datasets/yolo/yolo_description.h"
#include "plugins/datasets/yolo/yolo_labels.h"

namespace dtengine::test {
namespace {

/// Copying reads every element, which is what shows a view that reaches too far.
void touch(const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) tensor.clone(at::MemoryFormat::Contiguous);
}

void list(Bytes bytes) {
  std::string all;
  std::vector<SeenLabel> labels;
  parse_list(decode_text(std::string(as_text(bytes))), {}, [&](const ListRow& row) {
    all.assign(row.path).append(row.split.value_or(""));
    labels.push_back({.text = std::string(row.label)});
  });
  evident_separator(labels);
  classes_of(labels, {});
  refuse_missing_separator(labels);
}

void cifar(Bytes bytes) {
  const bool is_hundred = bytes.size() % 3073 != 0;
  CifarImages images(is_hundred ? CifarLayout{.label_bytes = 2, .label_offset = 1, .classes = 100}
                                : CifarLayout());
  images.append(bytes);
  for (int64_t index = 0; index < images.count(); ++index) images.image(index);
}

/// Without the checksum, which would turn every mutation away at the door.
void checkpoint(Bytes bytes) {
  TensorFile file = parse_safetensors(bytes);
  touch(SavedWeights::from_file(file).tensors);
  RunState::from_text(file.metadata["state"]).to_json();
  if (file.metadata.contains("crc32c")) parse_safetensors(bytes, Checksum::kRequired);
}

void image(Bytes bytes) {
  stated_orientation(bytes, bytes);
  // A run-length file may rightly be tiny and stand for 800 MB, which is only slow.
  const bool is_old = number_at(bytes, 14, 4) == 12;
  const auto side = [&](int offset) {
    return std::abs(int64_t{static_cast<int32_t>(number_at(bytes, offset, 4))});
  };
  if (as_text(bytes).starts_with("BM") &&
      (is_old || side(18) * side(22) < 1'000'000 || side(18) * side(22) > Image::kMaxPixels))
    decode_bmp(bytes);
}

void netpbm(Bytes bytes) {
  if (image_format(bytes) == "Netpbm") decode_netpbm(bytes);
}

/// The items of `predict --stdin`, when the bytes arrive in pieces of that size.
std::vector<std::string> stream_items(Bytes bytes, size_t piece, bool has_frames) {
  ItemReader reader([&](std::span<char> buffer) {
    const size_t count = as_text(bytes).copy(buffer.data(), std::min(piece, buffer.size()));
    bytes = bytes.subspan(count);
    return count;
  });
  std::vector<std::string> items;
  while (const auto item = has_frames ? reader.next_frame() : reader.next_path()) {
    items.push_back(item->bytes + item->problem);
    if (!has_frames || !item->problem.empty()) continue;
    try {
      decode_netpbm(as_bytes(item->bytes));
    } catch (const InputError&) {
      throw std::logic_error("the decoder refuses a frame that the reader has passed");
    }
  }
  return items;
}

void standard_input(Bytes bytes) {
  for (const bool has_frames : {true, false}) {
    if (stream_items(bytes, SIZE_MAX, has_frames) != stream_items(bytes, 1 + (bytes.size() % 5), has_frames))
      throw std::logic_error("the items depend on the pieces in which the bytes arrive");
  }
}

void coco(Bytes bytes) {
  const CocoFile file = parse_coco(decode_text(std::string(as_text(bytes))));
  for (const Mask& mask : file.outlines.masks) {
    if (mask.size().width < 1000) Mask::from_text(mask.size(), mask.text()).bounds();
  }
  for (const CocoAnnotation& annotation : file.annotations)
    Mask::from_polygons({20, 30}, file.outlines.polygons(annotation.first_polygon, annotation.polygons));
}

void yolo(Bytes bytes) {
  for (const YoloObject& object :
       parse_yolo_labels(decode_text(std::string(as_text(bytes))), 3, bytes.size() % 2 * 9, 30))
    Mask::from_polygons({20, 30}, {&object.polygon, object.polygon.empty() ? 0U : 1U});
}

/// Both functions read all the settings, as they are read from Darknet's obj.data.
void darknet(Bytes bytes) {
  starts_like_darknet_data(as_text(bytes));
  starts_like_data_yaml(as_text(bytes));
}

void labelme(Bytes bytes) {
  for (const LabelmeShape& shape :
       parse_labelme(decode_text(std::string(as_text(bytes)))).value_or(LabelmeFile()).shapes)
    Mask::from_polygons({20, 30}, {&shape.polygon, shape.polygon.empty() ? 0U : 1U});
}

template <const AnnotationFormat& (*Format)()>
void listed_images(Bytes bytes) {
  Format().is_such(as_text(bytes));
  for (const ListedImage& listed : Format().parse(std::string(as_text(bytes)), {}).images) {
    for (const ListedShape& shape : listed.shapes)
      Mask::from_polygons({20, 30}, {&shape.polygon, shape.polygon.empty() ? 0U : 1U});
  }
}

void box_list(Bytes bytes) {
  starts_like_box_table(as_text(bytes));
  BoxTable table = parse_box_table(decode_text(std::string(as_text(bytes))));
  settle_boxes(table.file, table.columns, std::nullopt, [](size_t /*index*/) { return Size{20, 40}; });
}

ReadAt reader_of(Bytes bytes) {
  return [bytes](uint64_t offset, std::span<uint8_t> buffer) {
    if (offset > bytes.size() || buffer.size() > bytes.size() - offset)
      throw std::logic_error("the parser reads past the end of the file");
    std::ranges::copy(bytes.subspan(offset, buffer.size()), buffer.begin());
  };
}

void lmdb(Bytes bytes) {
  for (const auto& [key, value] : index_lmdb(bytes.size(), reader_of(bytes))) {
    if (value.offset + value.size > bytes.size()) throw std::logic_error("a value lies outside the file");
  }
}

/// libjpeg reads a file of under 4 KiB by itself. With a long comment, our entropy decoder reads the same
/// data.
void jpeg(Bytes bytes) {
  constexpr size_t kCommentBytes = 4096;
  const Size size = read_jpeg_header(bytes).size;
  if (int64_t{size.height} * size.width > 100'000) return;
  const auto pixels = [&](Bytes file) {
    return std::string(as_text(decode_jpeg(file, Box::of({.size = size}), 1).pixels.bytes()));
  };
  std::string comment("\xFF\xFE\x10\x02");
  comment.append(kCommentBytes, ' ');
  const std::string longer = std::string(as_text(bytes)).insert(2, comment);
  const std::string ours = pixels(as_bytes(longer));
  try {
    if (ours != pixels(bytes)) throw std::logic_error("the pixels differ from libjpeg's");
  } catch (const InputError&) {
    throw std::logic_error("only libjpeg refuses the file");
  }
}

/// The bytes are a shard, or else its cached index.
void shard(Bytes bytes) {
  if (parse_index(as_text(bytes))) return;
  const std::string text = index_text(index_shard(bytes.size(), reader_of(bytes), {}));
  if (index_text(parse_index(text).value_or(ShardIndex())) != text)
    throw std::logic_error("the index does not read back");
}

}  // namespace

const std::map<std::string, FuzzTarget>& fuzz_targets() {
  static const std::map<std::string, FuzzTarget> kTargets = {
      {"list", list},
      {"class_file", [](Bytes bytes) { parse_class_file(decode_text(std::string(as_text(bytes)))); }},
      {"class_table", [](Bytes bytes) { parse_class_table(decode_text(std::string(as_text(bytes)))); }},
      {"mask_list", [](Bytes bytes) { parse_mask_list(decode_text(std::string(as_text(bytes)))); }},
      {"rle_table", [](Bytes bytes) { parse_rle_table(decode_text(std::string(as_text(bytes)))); }},
      {"lmdb", lmdb},
      {"idx", [](Bytes bytes) { parse_idx(bytes); }},
      {"cifar", cifar},
      {"safetensors", [](Bytes bytes) { touch(parse_safetensors(bytes).tensors); }},
      {"pickle", [](Bytes bytes) { touch(SavedWeights::from_file(parse_torch_file(bytes)).tensors); }},
      {"checkpoint", checkpoint},
      {"onnx",
       [](Bytes bytes) {
         target_of_graph(std::make_shared<ExportedGraph>(std::string(as_text(bytes))), "fuzz.onnx");
       }},
      {"stamp", [](Bytes bytes) { read_stamp(bytes); }},
      {"bmp_and_exif", image},
      {"jpeg", jpeg},
      {"netpbm", netpbm},
      {"standard_input", standard_input},
      {"coco", coco},
      {"yolo", yolo},
      {"darknet", darknet},
      {"labelme", labelme},
      {"voc", [](Bytes bytes) { parse_voc(std::string(as_text(bytes)), {}); }},
      {"cvat", listed_images<cvat_format>},
      {"label_studio", listed_images<label_studio_format>},
      {"vott", listed_images<vott_format>},
      {"create_ml", listed_images<create_ml_format>},
      {"box_list", box_list},
      {"shard", shard}};
  return kTargets;
}

}  // namespace dtengine::test
