#include "dtengine/io/class_regions.h"

#include <algorithm>
#include <map>

#include "dtengine/error.h"
#include "dtengine/io/unicode.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

struct ClassRun {
  Mask::Span span;
  int64_t label;
};

/// The runs of each column from the top, without those that are of no object.
std::vector<std::vector<ClassRun>> runs_by_column(const Field& map, std::span<const int64_t> labels) {
  const Size size = map.size();
  std::vector<std::vector<ClassRun>> columns(size.width);
  std::vector<float> row(size.width);
  for (int y = 0; y < size.height; ++y) {
    map.read(int64_t{y} * size.width, row);
    for (int x = 0; x < size.width; ++x) {
      if (row[x] >= static_cast<float>(labels.size()))
        throw InputError(
            concat("its class map has the label ", row[x], ", but there are ", labels.size(), " classes"));
      const int64_t label = row[x] >= 0 ? labels[static_cast<size_t>(row[x])] : kNoLabel;
      if (label == kNoLabel) continue;
      std::vector<ClassRun>& runs = columns[x];
      if (runs.empty() || runs.back().label != label || runs.back().span.bottom != y)
        runs.push_back({.span = {.x = x, .top = y}, .label = label});
      runs.back().span.bottom = y + 1;
    }
  }
  return columns;
}

/// Sets of runs that touch. The first run of a set stands for it.
class ConnectedRuns {
 public:
  void add_column(const std::vector<ClassRun>& column) {
    const size_t start = runs_.size();
    for (const ClassRun& run : column) {
      const size_t index = runs_.size();
      runs_.push_back(run);
      parents_.push_back(index);
      while (previous_ < start && runs_[previous_].span.bottom < run.span.top) ++previous_;
      for (size_t other = previous_; other < start && runs_[other].span.top <= run.span.bottom; ++other) {
        if (runs_[other].label != run.label) continue;
        const auto [first, second] = std::pair(first_of(other), first_of(index));
        parents_[std::max(first, second)] = std::min(first, second);
      }
    }
    previous_ = start;
  }

  std::vector<Object> objects(Size size) {
    std::map<size_t, std::vector<Mask::Span>> regions;
    for (size_t index = 0; index < runs_.size(); ++index)
      regions[first_of(index)].push_back(runs_[index].span);
    std::vector<Object> found;
    for (auto& [first, spans] : regions) {
      Object& object = found.emplace_back(
          Object{.label = runs_[first].label, .mask = Mask::from_spans(size, std::move(spans))});
      object.box = object.mask.bounds();
      object.area = object.mask.area();
    }
    return found;
  }

 private:
  size_t first_of(size_t index) {
    while (parents_[index] != index) index = parents_[index] = parents_[parents_[index]];
    return index;
  }

  std::vector<ClassRun> runs_;
  std::vector<size_t> parents_;
  size_t previous_ = 0;  ///< The first run of the previous column that later runs may still touch.
};

}  // namespace

std::vector<Object> objects_in_class_map(const Field& map, std::span<const int64_t> labels) {
  if (map.shape().size() != 2) throw InputError("its class map is missing, or is not of [H, W]");
  ConnectedRuns runs;
  for (const std::vector<ClassRun>& column : runs_by_column(map, labels)) runs.add_column(column);
  return runs.objects(map.size());
}

int64_t background_label_of_map(const std::vector<std::string>& class_names) {
  for (const char* usual :
       {"background", "bg", "backdrop", "unlabeled", "unlabelled", "void", "0", "000000"}) {
    const auto found = std::ranges::find(class_names, usual, plain_word);
    if (found != class_names.end()) return found - class_names.begin();
  }
  return kNoLabel;
}

}  // namespace dtengine
