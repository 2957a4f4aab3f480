#pragma once

#include "tests/support/photos_fixture.h"

namespace dtengine::test {

/// Overrides that turn `photos.yaml` into a quick run of each task.
class TaskModels : public Photos {
 protected:
  /// The photos' colours as independent classes. The loss hardly rewards finding red, so red stays below 0.5.
  Arguments multi_label() const {
    for (const fs::path split : {"train", "val"}) {
      std::string list = "image,red,green,blue\n";
      for (const auto& [file, content] : contents("data" / split)) {
        const auto is = [&](const char* colour) { return file.parent_path() == colour ? ",1" : ",0"; };
        list += concat((split / file).string(), is("red"), is("green"), is("blue"), '\n');
      }
      scratch.write(concat("data/", split.string(), ".csv"), list);
    }
    return {"data.train.dataset={name: image_list, file: data/train.csv}",
            "data.val.dataset={name: image_list, file: data/val.csv}",
            "loss={name: bce, class_weights: {red: 0.01}}", "optimizer={name: adamw, lr: 0.01}"};
  }

  static Arguments on_scenes(const std::string& model, const std::string& annotations = "") {
    const std::string scenes = concat("{name: scenes, size: 48, length: 6", annotations, '}');
    return {"model={}",
            "model=" + model,
            "data.train.dataset=" + scenes,
            "data.val.dataset=" + scenes,
            "optimizer.lr=0.001",
            "train.length=1 step"};
  }

  static Arguments segmenter() {
    return on_scenes("{name: unet, width: 4, backbone: {name: resnet, depth: 20, base_width: 8}}",
                     ", annotations: class_map");
  }

  static Arguments mask_detector() {
    return on_scenes(
        "{name: mask_rcnn, backbone: {name: resnet, depth: 18, base_width: 8}, fpn_width: 8, box_width: 16, "
        "mask_width: 8, min_score: 0, max_detections: 5, rpn: {train_proposals: 20, test_proposals: 20}}");
  }

  /// A plugin's task that declares no columns, and uses none of the flags of `predict`.
  static Arguments undeclared_task() {
    return {concat("plugin_paths=['", fixture("third_party").string(), "', '",
                   (fixture("any").parent_path() / "0.2/my_task_0.2.so").string(), "']"),
            "task=my_task"};
  }
};

}  // namespace dtengine::test
