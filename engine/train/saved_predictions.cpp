#include "engine/train/saved_predictions.h"

#include "engine/train/prediction.h"

namespace dtengine {
namespace {

Json id_json(const SourceId& id) {
  return std::visit([](const auto& value) { return Json(value); }, id);
}

}  // namespace

void SavedPredictions::add(const Predictions& predictions, const Batch& batch) {
  if (predictions.logits.defined() && batch.labels.defined()) add_classes(predictions.logits, batch);
  for (size_t i = 0; i < predictions.objects.size(); ++i)
    add_objects(predictions.objects[i], batch.indices[i]);
}

void SavedPredictions::add_classes(const at::Tensor& logits, const Batch& batch) {
  const auto [scores, guesses] = logits.to(at::kCPU, at::kDouble).softmax(1).max(1);
  const at::Tensor labels = batch.labels.cpu();
  for (int64_t i = 0; i < batch.size(); ++i) {
    entries_ += ",\n" + json_text({{"image", source_.name_of(batch.indices[i])},
                                   {"label", card_.class_name(labels[i].item<int64_t>())},
                                   {"prediction", card_.class_name(guesses[i].item<int64_t>())},
                                   {"score", scores[i].item<double>()}});
  }
}

void SavedPredictions::add_objects(const std::vector<Object>& objects, int64_t index) {
  for (const Object& object : objects) {
    // A class that the annotation file lacks has no id there, and no bearing on its scores.
    const std::optional<SourceId> category = source_.class_id(object.label);
    if (!category) continue;
    const Box& box = object.box;
    Json entry = {{"image_id", id_json(source_.id_of(index))},
                  {"category_id", id_json(*category)},
                  {"bbox", {box.left, box.top, box.width(), box.height()}},
                  {"score", object.score}};
    if (object.mask.is_defined()) entry["segmentation"] = mask_json(object.mask);
    entries_ += ",\n" + json_text(entry);
  }
}

void SavedPredictions::write(const Group& ranks, const fs::path& path) const {
  std::string all;
  for (const std::string& part : ranks.exchange(entries_, "predictions")) all += part;
  if (ranks.rank() != 0) return;
  const std::array<std::string_view, 3> parts = {"[", std::string_view(all).substr(all.empty() ? 0 : 1),
                                                 "\n]\n"};
  write_atomically(path, parts);
}

}  // namespace dtengine
