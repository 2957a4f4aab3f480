#include "engine/datasets/text_options.h"

#include <set>

#include "dtengine/error.h"
#include "engine/datasets/delimited_text.h"
#include "engine/util/class_matcher.h"
#include "engine/util/encoding.h"

namespace dtengine {

void OptionType<ClassList>::read(const Value& value, ClassList& field, const Reading& reading) {
  field = {};
  if (!value.is_list()) return OptionType<fs::path>::read(value, field.file, reading);
  OptionType<std::vector<std::string>>::read(value, field.names, reading);
  if (std::set(field.names.begin(), field.names.end()).size() < field.names.size())
    throw InputError("it gives a name twice; each class needs its own");
}

Value OptionType<ClassList>::write(const ClassList& field) {
  return field.names.empty() ? OptionType<fs::path>::write(field.file)
                             : OptionType<std::vector<std::string>>::write(field.names);
}

void TextOptions::declare(Schema& schema) {
  schema.add("classes", classes,
             "their names in order, or a file with one on each line; by default, from the data");
  declare_encoding(schema);
}

void TextOptions::declare_encoding(Schema& schema) {
  schema.add("encoding", encoding, "of text that does not state its own, such as gbk; by default UTF-8")
      .operational();
}

std::string TextOptions::decode(std::string bytes, const std::optional<std::string>& declared) const {
  return decode_text(
      std::move(bytes), declared ? declared : encoding,
      declared
          ? "correct the encoding that the file declares"
          : "give the data set's 'encoding', such as windows-1252, gbk or shift_jis, or save it as UTF-8");
}

std::vector<std::string> TextOptions::given_classes() const {
  return classes.file.empty() ? classes.names : read_class_list(classes.file, *this);
}

std::vector<std::string> read_class_list(const fs::path& path, const TextOptions& options) {
  std::string text = read_text(path);
  try {
    text = options.decode(std::move(text));
  } catch (...) {
    rethrow_with_context(display_path(path));
  }
  std::vector<std::string> names;
  std::set<std::string> seen;
  FieldSplitter whole_line("\n");
  for (Lines lines(text); lines.next();) {
    for (const std::string_view name : whole_line.split(lines.text())) {
      if (!seen.insert(names.emplace_back(composed(name))).second) {
        throw InputError(concat(display_path(path), ':', lines.number(), ": '", name,
                                "' is there twice; each class needs its own name"));
      }
    }
  }
  if (names.empty()) throw InputError(display_path(path) + " names no class; give one on each line");
  return names;
}

std::vector<int32_t> impose_classes(DatasetInfo& info, std::vector<std::string> given,
                                    const std::vector<bool>& is_used) {
  const ClassMatcher matcher(given);
  std::vector<int32_t> labels;
  std::vector<SourceId> ids(info.class_ids.empty() ? 0 : given.size(), std::string());
  for (size_t own = 0; own < info.class_names.size(); ++own) {
    const std::string& name = info.class_names[own];
    const std::optional<int64_t> label = matcher.find(name);
    if (!label && is_used[own])
      throw InputError(concat("the class '", name, "' is not in 'classes'; ", suggest(name, given)));
    if (label && !ids.empty() && ids[*label] == SourceId("")) ids[*label] = info.class_ids[own];
    labels.push_back(static_cast<int32_t>(label.value_or(kNoLabel)));
  }
  info.class_names = std::move(given);
  info.class_ids = std::move(ids);
  info.classes_are_given = true;
  return labels;
}

std::vector<int32_t> sort_classes(DatasetInfo& info) {
  const std::vector<std::string> seen = info.class_names;
  std::ranges::sort(info.class_names);
  std::vector<int32_t> labels(seen.size());
  std::ranges::transform(seen, labels.begin(), [&](const std::string& name) {
    return std::ranges::lower_bound(info.class_names, name) - info.class_names.begin();
  });
  return labels;
}

}  // namespace dtengine
