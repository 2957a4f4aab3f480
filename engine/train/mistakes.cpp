#include "engine/train/mistakes.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "engine/images/drawing.h"
#include "engine/util/base64.h"

namespace dtengine {
namespace {

constexpr size_t kWorstKept = 12;
constexpr double kLeastShownScore = 0.5;
constexpr double kLeastMatchingOverlap = 0.5;

/// Ties go to the earlier sample, so that the choice does not depend on batches and ranks.
void keep_worst(std::vector<Json>& samples) {
  std::ranges::sort(samples, {}, [](const Json& sample) {
    return std::pair(-sample.at("badness").get<double>(), sample.at("index").get<int64_t>());
  });
  samples.resize(std::min(samples.size(), kWorstKept));
}

/// A crowd matches whatever lies within it.
double overlap_with(const Object& truth, const Box& box) {
  const double shared = box.within(truth.box).area();
  return shared / (truth.role == Object::Role::kCrowd ? box.area() : box.area() + truth.box.area() - shared);
}

Json marked_box(const Object& object, const char* verdict) {
  const Box& box = object.box;
  return {{"verdict", verdict}, {"label", object.label}, {"box", {box.left, box.top, box.right, box.bottom}}};
}

/// A small one stays as it is, and lossless.
std::string thumbnail(const Image& image, int side) {
  if (std::max(image.size().height, image.size().width) <= side / 2)
    return "data:image/png;base64," + base64(as_bytes(encode_png(image)));
  Image small(fitted_size(image.size(), side), 3);
  resample(image, Box::of({.size = image.size()}), Filter::kBilinear, small);
  return "data:image/jpeg;base64," + base64(as_bytes(encode_jpeg(small, 85)));
}

void add_picture(Json& sample, const SampleSource& source) {
  const int64_t index = sample.at("index");
  sample["name"] = source.name_of(index);
  try {
    const Image image = to_rgb(source.inspect(index).image);
    sample["size"] = {image.size().height, image.size().width};
    sample["picture"] = thumbnail(image, sample.contains("boxes") ? 384 : 192);
  } catch (const Error&) {
    return;  // It was read a moment ago. A picture is not worth the run.
  }
}

}  // namespace

void Mistakes::add(const Predictions& predictions, const Batch& batch) {
  const at::Tensor& logits = predictions.logits;
  if (logits.defined() && batch.labels.defined() && logits.dim() == 2 && logits.size(0) == batch.size())
    add_guesses(logits, batch);
  for (size_t i = 0; i < predictions.objects.size(); ++i)
    add_detections(predictions.objects[i], batch.originals.at(i), batch.indices.at(i));
  if (worst_.size() > 2 * kWorstKept) keep_worst(worst_);
}

void Mistakes::add_guesses(const at::Tensor& logits, const Batch& batch) {
  const at::Tensor losses = logits.to(at::kCPU, at::kDouble).log_softmax(1).neg().contiguous();
  const at::Tensor labels = batch.labels.cpu();
  for (int64_t i = 0; i < batch.size(); ++i) {
    const std::span row(losses.const_data_ptr<double>() + (i * losses.size(1)), losses.size(1));
    const int64_t label = labels.accessor<int64_t, 1>()[i];
    if (label >= std::ssize(row) || !std::isfinite(row[label])) continue;
    const int64_t guess = std::ranges::min_element(row) - row.begin();
    ++counts_[{label, guess}];
    if (guess == label) continue;
    worst_.push_back({{"index", batch.indices[i]},
                      {"badness", row[label]},
                      {"label", label},
                      {"guess", guess},
                      {"score", std::exp(-row[guess])}});
  }
}

void Mistakes::add_detections(const std::vector<Object>& found, const Original& original, int64_t index) {
  std::vector<const Object*> shown;
  for (const Object& object : found) {
    if (object.score >= kLeastShownScore) shown.push_back(&object);
  }
  std::ranges::stable_sort(shown, std::greater(), &Object::score);

  std::vector<const Object*> unmatched;
  unmatched.reserve(original.objects.size());
  for (const Object& truth : original.objects) unmatched.push_back(&truth);
  Json boxes = Json::array();
  int errors = 0;
  for (const Object* object : shown) {
    const auto overlap = [&](const Object* truth) {
      return truth->label == object->label ? overlap_with(*truth, object->box) : 0;
    };
    const auto best = std::ranges::max_element(unmatched, {}, overlap);
    const bool is_right = best != unmatched.end() && overlap(*best) >= kLeastMatchingOverlap;
    if (is_right && (*best)->role != Object::Role::kCrowd) unmatched.erase(best);
    errors += is_right ? 0 : 1;
    boxes.push_back(marked_box(*object, is_right ? "found" : "spurious"));
  }
  for (const Object* truth : unmatched) {
    if (!truth->is_scored()) continue;
    ++errors;
    boxes.push_back(marked_box(*truth, "missed"));
  }
  if (errors > 0) worst_.push_back({{"index", index}, {"badness", errors}, {"boxes", std::move(boxes)}});
}

Json Mistakes::gather(const Group& ranks, const SampleSource& source) const {
  const std::vector<std::string> parts =
      ranks.exchange(json_text({{"counts", counts_}, {"worst", worst_}}), "mistakes of an evaluation");
  if (ranks.rank() != 0) return {};

  Mistakes all;
  for (const std::string& text : parts) {
    const Json part = Json::parse(text);
    for (const Json& cell : part.at("counts"))
      all.counts_[{cell[0][0], cell[0][1]}] += cell[1].get<int64_t>();
    std::ranges::copy(part.at("worst"), std::back_inserter(all.worst_));
  }
  keep_worst(all.worst_);
  for (Json& sample : all.worst_) add_picture(sample, source);
  Json confusion = Json::array();
  for (const auto& [labels, count] : all.counts_) confusion.push_back({labels.first, labels.second, count});
  return {{"confusion", std::move(confusion)}, {"worst", all.worst_}};
}

}  // namespace dtengine
