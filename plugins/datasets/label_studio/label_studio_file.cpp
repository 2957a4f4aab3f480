#include "plugins/datasets/label_studio/label_studio_file.h"

#include <set>

#include "dtengine/error.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/repairs.h"
#include "plugins/datasets/common/export_search.h"
#include "plugins/datasets/label_studio/label_studio_regions.h"
#include "plugins/datasets/label_studio/label_studio_table.h"

namespace dtengine {
namespace {

/// In JSON, `value` is a member of `whole`. In JSON-MIN they are one.
struct StudioResult {
  JsonValue whole;
  JsonValue value;
};

/// The member's name is up to the project's settings.
std::string studio_image_path(const JsonValue& data) {
  if (data["image"].is_string()) return text_of_json(data["image"]);
  for (const auto& [key, value] : members_of_json(data)) {
    const std::string text = value.is_string() ? text_of_json(value) : "";
    if (has_image_extension(text) || has_image_extension(text.substr(0, text.find('?')))) return text;
  }
  throw InputError("its data names no image");
}

/// They are under "rectanglelabels", "polygonlabels" and so on, or just "labels".
std::vector<JsonValue> studio_labels(const JsonValue& value) {
  for (const auto& [key, labels] : members_of_json(value)) {
    if (key.ends_with("labels")) return items_of_json(labels);
  }
  return {};
}

void add_studio_choices(ListedImage& image, const JsonValue& value) {
  for (const JsonValue& choice : items_of_json(value["choices"])) image.tags.push_back(text_of_json(choice));
  // A choice of a taxonomy is a path from its root.
  for (const JsonValue& path : items_of_json(value["taxonomy"])) {
    if (const std::vector<JsonValue> steps = items_of_json(path); !steps.empty())
      image.tags.push_back(text_of_json(steps.back()));
  }
}

void add_studio_results(ListedImage& image, const std::vector<StudioResult>& results) {
  bool has_labels = false;
  for (const auto& [whole, value] : results) {
    if (!image.size) image.size = size_of_json(whole, "original_height", "original_width");
    has_labels = has_labels || is_stated(value["labels"]);
  }
  image.has_shares = !image.size;
  for (const auto& [whole, value] : results) {
    if (!is_label_studio_region(value)) {
      add_studio_choices(image, value);
      continue;
    }
    // Each control that describes a region has a result of its own, which repeats the region's place.
    const std::vector<JsonValue> labels = studio_labels(value);
    const bool is_description = is_stated(value["choices"]) || is_stated(value["text"]) ||
                                is_stated(value["rating"]) || is_stated(value["number"]) ||
                                is_stated(value["taxonomy"]);
    if (labels.empty() && (has_labels || is_description)) continue;
    const ListedShape shape = label_studio_shape(value, image.size);
    if (labels.empty()) image.shapes.push_back(shape);
    for (const JsonValue& label : labels) image.shapes.emplace_back(shape).label = text_of_json(label);
  }
}

/// The annotation that is marked as the ground truth counts, or else the latest.
auto rank_of_annotation(const JsonValue& annotation) {
  return std::tuple(text_of_json(annotation["ground_truth"]) == "true",
                    text_of_json(annotation["updated_at"]), text_of_json(annotation["created_at"]));
}

/// Where a record of JSON-MIN has one choice, it is a bare text like any field of the task's data.
std::vector<std::string> bare_choices(const JsonValue& record, const std::string& image) {
  static const std::set<std::string> kOwnKeys = {"id",         "annotator", "annotation_id", "created_at",
                                                 "updated_at", "lead_time", "agreement"};
  std::vector<std::string> all;
  std::vector<std::string> after_id;  // The export writes the data, then the id, and then the results.
  bool has_passed_id = false;
  for (const auto& [key, value] : members_of_json(record)) {
    has_passed_id = has_passed_id || key == "id";
    if (kOwnKeys.contains(key) || !value.is_string() || text_of_json(value) == image) continue;
    if (has_passed_id) after_id.push_back(text_of_json(value));
    if (key.starts_with("choice") || key == "label" || key == "class") all.push_back(text_of_json(value));
  }
  return after_id.empty() ? all : after_id;
}

ListedImage studio_record(const JsonValue& record) {
  ListedImage image{.path = studio_image_path(record)};
  std::vector<StudioResult> results;
  for (const auto& [key, member] : members_of_json(record)) {
    for (const JsonValue& value : items_of_json(member)) {
      if (value.is_object()) results.push_back({value, value});
    }
  }
  add_studio_results(image, results);
  std::ranges::move(bare_choices(record, image.path), std::back_inserter(image.tags));
  const bool has_annotation =
      !text_of_json(record["annotation_id"]).empty() || !text_of_json(record["annotator"]).empty();
  image.is_annotated = has_annotation || !results.empty() || !image.tags.empty();
  return image;
}

/// Keeps one annotation of each image. JSON has all of them in the task, and JSON-MIN has a record for each.
class StudioTasks {
 public:
  void add(const JsonValue& entry) {
    const JsonValue task = entry["task"].is_object() ? entry["task"] : entry;
    if (!task["data"].is_object()) return offer(studio_record(entry), entry);
    const std::string path = studio_image_path(task["data"]);
    offer({.path = path, .is_annotated = false}, task);
    const JsonValue listed = is_stated(entry["result"])       ? entry
                             : is_stated(task["annotations"]) ? task["annotations"]
                                                              : task["completions"];
    for (const JsonValue& annotation : items_of_json(listed)) {
      if (text_of_json(annotation["was_cancelled"]) == "true" ||
          text_of_json(annotation["skipped"]) == "true")
        continue;
      std::vector<StudioResult> results;
      for (const JsonValue& result : items_of_json(annotation["result"]))
        results.push_back({result, result["value"]});
      ListedImage image{.path = path};
      add_studio_results(image, results);
      offer(std::move(image), annotation);
    }
  }

  AnnotationFile take() { return std::move(file_); }

 private:
  void offer(ListedImage image, const JsonValue& annotation) {
    const auto rank = rank_of_annotation(annotation);
    const auto [known, is_new] = kept_.try_emplace(image.path, file_.images.size(), rank);
    if (is_new) file_.images.emplace_back().is_annotated = false;
    auto& [index, best] = known->second;
    if (file_.images[index].is_annotated) {
      if (!image.is_annotated) return;
      note_repair(file_.repairs,
                  "annotations repeat an image, of which only the ground truth or else the latest counts",
                  image.path);
      if (rank < best) return;
    }
    best = rank;
    file_.images[index] = std::move(image);
  }

  AnnotationFile file_;
  /// By path: the image's index, and the rank of its annotation.
  std::map<std::string, std::pair<size_t, std::tuple<bool, std::string, std::string>>> kept_;
};

bool starts_like_json(std::string_view text) {
  return text.starts_with('[') || text.starts_with('{');
}

AnnotationFile parse_label_studio(std::string bytes, const TextOptions& options) {
  simdjson::dom::parser parser;
  StudioTasks tasks;
  int64_t number = 0;
  std::string text = options.decode(std::move(bytes));
  if (!starts_like_json(trimmed(text)) && has_label_studio_regions(text))
    text = label_studio_table_as_json(text);
  for (const JsonValue& entry : items_of_json(parse_json_document(parser, text))) {
    try {
      ++number;
      tasks.add(entry);
    } catch (...) {
      rethrow_with_context(concat("task ", number));
    }
  }
  return tasks.take();
}

bool starts_like_label_studio(std::string_view start) {
  if (!starts_like_json(start)) return has_label_studio_regions(start);
  if (has_json_keys(start, {"result", "value"}) &&
      (has_json_keys(start, {"from_name"}) || has_json_keys(start, {"data"})))
    return true;
  return start.starts_with('[') &&
         (has_json_keys(start, {"annotator", "annotation_id"}) ||
          has_json_keys(start, {"data", "annotations"}) || has_json_keys(start, {"rectanglelabels"}) ||
          has_json_keys(start, {"polygonlabels"}) || has_json_keys(start, {"brushlabels"}));
}

}  // namespace

const AnnotationFormat& label_studio_format() {
  static const AnnotationFormat kFormat{.name = "Label Studio",
                                        .extensions = {".json", ".csv", ".tsv"},
                                        .is_such = starts_like_label_studio,
                                        .parse = parse_label_studio,
                                        .has_tags = true,
                                        .preferred_name = ".json"};
  return kFormat;
}

}  // namespace dtengine
