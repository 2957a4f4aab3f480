#include "matching.h"

#include <algorithm>
#include <map>

namespace coco {
namespace {

using dtengine::Object;
using Objects = std::vector<const Object*>;

/// With the very rounding of NumPy's linspace, since IoUs do land on these.
double threshold_at(int index) {
  return index == kThresholds - 1 ? 0.95 : (index * ((0.95 - 0.5) / (kThresholds - 1))) + 0.5;
}

bool has_size(double area, int size) {
  constexpr std::array<std::pair<double, double>, kSizes> kRanges = {
      {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};
  return area >= kRanges.at(size).first && area <= kRanges.at(size).second;
}

double area_of(const Object& object, Kind kind) {
  return kind == Kind::kMasks ? static_cast<double>(object.mask.area()) : object.box.area();
}

/// Against a crowd, it is the share of the detection that lies within it.
double iou(const Object& detection, const Object& truth, Kind kind) {
  if (!truth.mask.is_defined()) kind = Kind::kBoxes;
  const double shared = kind == Kind::kMasks ? static_cast<double>(detection.mask.overlap(truth.mask))
                                             : detection.box.within(truth.box).area();
  if (shared == 0) return 0;
  const double own = area_of(detection, kind);
  return shared / (truth.role == Object::Role::kCrowd ? own : own + area_of(truth, kind) - shared);
}

/// One class in one image.
class Matcher {
 public:
  Matcher(const Objects& detections, const Objects& truths, Kind kind) : truths_(truths), kind_(kind) {
    for (const Object* detection : detections) {
      for (const Object* truth : truths) ious_.push_back(iou(*detection, *truth, kind));
    }
  }

  bool counts(size_t truth, int size) const {
    const Object& object = *truths_[truth];
    // An object without an outline can be neither found nor missed by a mask.
    return object.is_scored() && (kind_ == Kind::kBoxes || object.mask.is_defined()) &&
           has_size(object.area.value_or(object.box.area()), size);
  }

  void start_again() { is_taken_.assign(truths_.size(), false); }

  /// Gives the detection the free true object that it overlaps most, one that counts if it can. A tie goes to
  /// the later one. Says whether the object counts, or nothing if there is none.
  std::optional<bool> match(size_t detection, int size, double threshold) {
    for (const bool counted : {true, false}) {
      std::optional<size_t> best;
      double to_beat = threshold;
      for (size_t truth = 0; truth < truths_.size(); ++truth) {
        const double value = ious_[(detection * truths_.size()) + truth];
        if (value < to_beat || is_taken_[truth] || counts(truth, size) != counted) continue;
        to_beat = value;
        best = truth;
      }
      if (!best) continue;
      is_taken_[*best] = truths_[*best]->role != Object::Role::kCrowd;
      return counted;
    }
    return std::nullopt;
  }

 private:
  const Objects& truths_;
  Kind kind_;
  std::vector<double> ious_;
  std::vector<bool> is_taken_;
};

void match_class(const Objects& detections, const Objects& truths, Kind kind, int64_t label,
                 std::vector<Record>& records) {
  Matcher matcher(detections, truths, kind);
  const Record blank{.kind = static_cast<double>(kind), .label = static_cast<double>(label), .rank = -1};
  for (size_t truth = 0; truth < truths.size(); ++truth) {
    Record& record = records.emplace_back(blank);
    for (int size = 0; size < kSizes; ++size)
      record.counts += matcher.counts(truth, size) ? Record::bit(size, 0) : 0;
  }

  const size_t first = records.size();
  for (const Object* detection : detections) {
    Record& record = records.emplace_back(blank);
    record.rank = static_cast<double>(records.size() - 1 - first);
    record.score = detection->score;
  }
  for (int cell = 0; cell < kSizes * kThresholds; ++cell) {
    const int size = cell / kThresholds;
    const auto bit = static_cast<double>(Record::bit(size, cell % kThresholds));
    matcher.start_again();
    for (size_t i = 0; i < detections.size(); ++i) {
      const std::optional<bool> found = matcher.match(i, size, threshold_at(cell % kThresholds));
      // COCO's tools size a detection by its box if it has one, even when they score its mask.
      const Object& detection = *detections[i];
      if (found.value_or(has_size(detection.area.value_or(detection.box.area()), size)))
        records[first + i].counts += bit;
      if (found.value_or(false)) records[first + i].hits += bit;
    }
  }
}

}  // namespace

void match_image(const std::vector<Object>& detections, const std::vector<Object>& truths, Kind kind,
                 int most, std::vector<Record>& records) {
  std::map<int64_t, std::pair<Objects, Objects>> by_class;
  for (const Object& object : detections) by_class[object.label].first.push_back(&object);
  for (const Object& object : truths) by_class[object.label].second.push_back(&object);
  for (auto& [label, objects] : by_class) {
    Objects& found = objects.first;
    std::ranges::stable_sort(found, std::greater(), &Object::score);
    found.resize(std::min<size_t>(found.size(), most));
    match_class(found, objects.second, kind, label, records);
  }
}

}  // namespace coco
