// The `data` section of a config.
#pragma once

#include <optional>
#include <vector>

#include "dtengine/component.h"
#include "dtengine/io/levels.h"
#include "dtengine/sampler.h"
#include "dtengine/transform.h"

namespace dtengine {

struct SplitOptions {
  Component<Dataset> dataset;
  std::vector<Component<Transform>> transforms;

  void declare(Schema& schema, bool needs_dataset = false) {
    schema.add("dataset", dataset, "the data set that gives this split's images and annotations")
        .required(needs_dataset);
    schema.add("transforms", transforms,
               "transforms that are applied to each image, in order; by default, validation's transforms "
               "follow from training's, or from the weights");
  }
};

struct TrainSplitOptions : SplitOptions {
  bool for_training = true;
  Component<Sampler> sampler{Sampler::kDefault};

  void declare(Schema& schema) {
    SplitOptions::declare(schema, for_training);
    schema.add("sampler", sampler, "sampler that chooses the order of the samples in an epoch");
  }
};

/// `auto`, `off`, or a tile's side in the image's pixels.
struct TileOption {
  bool is_on = false;
  std::optional<int> side;

  /// Throws InputError.
  static TileOption parse(const std::string& text);
};

template <>
struct OptionType<TileOption> {
  static std::string name() { return "auto, off or integer"; }
  static void read(const Value& value, TileOption& field, const Reading& reading);
  static Value write(const TileOption& field);
};

struct ValSplitOptions : SplitOptions {
  std::optional<TileOption> tile;
  bool allow_overlap = false;
  std::string copies = "auto";
  std::string match_classes = "name";

  bool has_tiles() const { return tile && tile->is_on; }

  void declare(Schema& schema) {
    SplitOptions::declare(schema);
    schema.add(
        "tile", tile,
        "size of the tiles into which validation and `predict` cut a large image: a side in pixels, auto for "
        "the size of the training crops, or off; by default, auto after training on crops of large images, "
        "and otherwise off");
    schema.add("allow_overlap", allow_overlap, "whether validation may have images that are trained on");
    schema
        .add("copies", copies,
             "what happens to validation images that are copies of training images; auto leaves them out, "
             "but refuses "
             "the data if they are over half of it")
        .one_of({"auto", "leave_out", "keep"});
    schema
        .add("match_classes", match_classes,
             "rule for validation data that has none of the model's class names: `number` takes the label n "
             "for the model's nth class, and `position` also matches named classes by their order")
        .one_of({"name", "number", "position"});
  }
};

/// A colour, or `none`.
struct Background {
  std::optional<Color> color = PixelRules::kUsualBackground;
};

template <>
struct OptionType<Background> {
  static std::string name() { return "level, [red, green, blue] or none"; }
  static void read(const Value& value, Background& field, const Reading& reading);
  static Value write(const Background& field);
};

struct NormalizeOptions {
  std::vector<double> mean = {0};
  std::vector<double> std = {1};

  /// The colour that normalisation turns into zero.
  Color mean_color() const;

  void declare(Schema& schema) {
    schema
        .add("mean", mean,
             "mean that is subtracted from pixels scaled to 0..1; one number, or one for each channel")
        .at_least(0)
        .at_most(1);
    schema.add("std", std, "standard deviation by which pixels are divided after the mean is subtracted")
        .above(0);
  }
};

enum class Split : uint8_t { kTraining, kValidation };

struct DataOptions {
  int batch_size = 32;
  std::optional<Size> size;  ///< Set-up writes it into the transforms, so nothing here reads it.
  AutoCount workers;
  int prefetch = 2;
  int cache_mb = 0;
  double skip_bad = 0;
  bool exif_orientation = true;
  Background background;
  std::optional<std::string> background_class;
  std::vector<double> pixel_range;
  bool fast_decode = true;
  bool optional = false;
  TrainSplitOptions train;
  ValSplitOptions val;
  NormalizeOptions normalize;

  const SplitOptions& of(Split split) const {
    return split == Split::kTraining ? static_cast<const SplitOptions&>(train) : val;
  }
  PixelRules pixel_rules() const;

  void declare(Schema& schema) {
    schema.add("batch_size", batch_size, "the number of images in one optimizer step")
        .required(train.for_training)
        .at_least(1);
    schema.add("size", size, "the image size for every transform and model that has no `size` of its own");
    schema
        .add("workers", workers,
             "number of threads that load images; with 0, images are loaded between steps")
        .at_least(0)
        .at_most(1024)
        .operational();
    schema.add("prefetch", prefetch, "number of batches that are loaded ahead")
        .at_least(1)
        .at_most(1024)
        .operational();
    schema.add("cache_mb", cache_mb, "megabytes of memory for decoded images, on each rank")
        .at_least(0)
        .operational();
    schema.add("skip_bad", skip_bad, "the share of a data set that may be unreadable, such as 0.01")
        .at_least(0)
        .at_most(1)
        .operational();
    schema.add("exif_orientation", exif_orientation,
               "whether images are turned upright by their EXIF orientation");
    schema.add("background", background,
               "colour behind transparent pixels; `none` drops alpha without blending");
    schema.add(
        "background_class", background_class,
        "the class of the pixels that no outline covers, where outlines train a segmenter; or the class "
        "that has no objects, where class maps train a detector. With `none` there is no such class");
    schema
        .add("pixel_range", pixel_range, "the values that are black and white, in images of more than 8 bits")
        .must(
            [this] {
              return pixel_range.empty() || (pixel_range.size() == 2 && pixel_range[0] != pixel_range[1]);
            },
            "must be two different numbers, [black, white]");
    schema.add("fast_decode", fast_decode,
               "whether training decodes JPEG files at a lower resolution when the crop's output is smaller");
    schema
        .add("optional", optional,
             "whether commands other than training may do without a data set that cannot be opened and is "
             "not scored; without any data set, the classes are numbered")
        .operational();
    schema.add("train", train, "the training data");
    schema.add("val", val, "the validation data; without it, nothing is evaluated");
    schema.add("normalize", normalize, "how pixels become the model's input; by default, as the weights say");
  }
};

}  // namespace dtengine
