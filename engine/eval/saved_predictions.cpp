#include "engine/eval/saved_predictions.h"

#include "engine/util/csv.h"

namespace dtengine {

void SavedPredictions::add(const Predictions& predictions, const Batch& batch) {
  for (int64_t image = 0; image < batch.size(); ++image) {
    const SourceNames names{.image = source_.name_of(batch.indices[image]),
                            .image_id = source_.id_of(batch.indices[image]),
                            .class_id = std::bind_front(&SampleSource::class_id, &source_),
                            .is_for_csv = is_csv()};
    for (const Value& entry : task_.call(&Task::saved_entries, predictions, batch, image, names))
      entries_ += ",\n" + json_text(json_of(entry));
  }
}

void SavedPredictions::write(const ProcessGroup& ranks) const {
  std::string all;
  for (const std::string& part : ranks.exchange(entries_, "predictions")) all += part;
  if (ranks.rank() != 0) return;
  const std::array<std::string_view, 3> parts = {"[", std::string_view(all).substr(all.empty() ? 0 : 1),
                                                 "\n]\n"};
  if (!is_csv()) return write_atomically(path_, parts);
  CsvTable table;
  for (const Json& entry : Json::parse(concat(parts[0], parts[1], parts[2]))) table.add(entry);
  write_atomically(path_, table.text());
}

}  // namespace dtengine
