// Reading a whole data set, to find what is wrong with it.
#pragma once

#include <string>
#include <vector>

#include "dtengine/loss.h"
#include "engine/data/sample_source.h"

namespace dtengine {

struct Survey {
  std::vector<std::string> unreadable;  ///< A message for each.
  std::vector<uint64_t> pixel_hashes;   ///< By sample; 0 for one that is unreadable.
  ClassCounts classes;
  int64_t crowds = 0;          ///< And other objects that are not trained on, which those leave out.
  int64_t ignored_pixels = 0;  ///< Those of class maps that have no class.
  std::vector<Size> sizes;     ///< By sample, after the transforms.
};

inline bool is_class_map(const FieldSpec& spec) {
  return spec.type == FieldSpec::Type::kClassIndex && spec.geometry == FieldSpec::Geometry::kMap;
}

/// Decodes and transforms every sample, on `threads`. `progress` is given the number done, on the caller's
/// thread.
Survey survey_data(const SampleSource& source, size_t classes, int threads,
                   const std::function<void(int64_t)>& progress);

/// Exact for labels and objects. Fields are read from a few thousand samples, spread over the data set.
ClassCounts estimate_class_counts(const SampleSource& source, size_t classes);

/// Two images that could not share a batch, in words; or nothing.
std::optional<std::string> differing_sizes(const SampleSource& source, const Survey& survey);

/// Images with the same pixels under two labels, as "A and B".
std::vector<std::string> conflicting_labels(const SampleSource& source, const Survey& survey);
/// Images of the second data set that the first has too.
std::vector<std::string> shared_images(const SampleSource& first, const Survey& first_survey,
                                       const SampleSource& second, const Survey& second_survey);

}  // namespace dtengine
