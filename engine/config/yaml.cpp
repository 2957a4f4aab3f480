#include "engine/config/yaml.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <regex>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

// Aliases can make a small file endless, or enormous.
constexpr int kDeepestNesting = 32;
constexpr int kMostValues = 200'000;

class Converter {
 public:
  Converter(const Place& place, Problems& problems) : place_(place), problems_(problems) {}

  Place place_of(const YAML::Mark& mark) const {
    Place place = place_;
    if (place.line > 0) place.line = std::max(mark.line, 0) + 1;
    return place;
  }

  Value convert(const YAML::Node& node, const std::string& path, int depth) {
    if (depth > kDeepestNesting || ++values_ > kMostValues) {
      throw InputError(concat(place_of(node.Mark()).text(), ": the config nests over ", kDeepestNesting,
                              " deep or has over ", kMostValues, " values; does an alias refer to itself?"));
    }
    Value value;
    if (node.IsScalar()) {
      value = node.Tag() == "!" ? Value::string(node.Scalar()) : Value::literal(node.Scalar());
    } else if (node.IsSequence()) {
      value = Value::list();
      for (const YAML::Node& item : node) {
        value.children.push_back(convert(item, concat(path, value.children.size(), '.'), depth + 1));
      }
    } else if (node.IsMap()) {
      value = convert_map(node, path, depth);
    }
    value.place = place_of(node.Mark());
    return value;
  }

 private:
  Value convert_map(const YAML::Node& node, const std::string& path, int depth) {
    Value map = Value::map();
    std::vector<Value> merged;
    for (const auto& entry : node) {
      const std::string key = entry.first.IsScalar() ? entry.first.Scalar() : YAML::Dump(entry.first);
      Value child = convert(entry.second, path + key + ".", depth + 1);
      child.place = place_of(entry.first.Mark());
      if (key == "<<") {
        const std::vector<Value> sources = child.is_list() ? child.children : std::vector{child};
        if (!std::ranges::all_of(sources, &Value::is_map)) {
          problems_.add(child.place, path + key, "only maps can be merged, not " + child.summary());
        } else {
          merged.insert(merged.end(), sources.begin(), sources.end());
        }
      } else if (const Value* first = map.find(key)) {
        problems_.add(child.place, path + key,
                      concat("repeats the key at ", first->place.text(), "; keep one of the two"));
      } else {
        map.set(key, std::move(child));
      }
    }
    for (const Value& source : merged) {
      for (const Value& entry : source.children) {
        if (map.find(entry.key) == nullptr) map.children.push_back(entry);
      }
    }
    return map;
  }

  const Place& place_;
  Problems& problems_;
  int values_ = 0;
};

std::string syntax_advice(const std::string& text, const YAML::Exception& error) {
  if (text.find("```") != std::string::npos) return "remove the lines of ``` that came with it from Markdown";
  if (text.find("\n\t") != std::string::npos) return "indent with spaces, not tabs";
  if (error.msg.find("escape") != std::string::npos) return "put text with backslashes in single quotes";
  if (error.msg.find("anchor") != std::string::npos) return "put a pattern that starts with * in quotes";
  if (error.msg.find("flow") != std::string::npos) {
    return "close each bracket, and within brackets put \"${VARIABLE}\" in quotes";
  }
  return "check the indentation, colons and brackets here and on the line above";
}

/// yaml-cpp takes two kinds of layout for letters: lone carriage returns, and the no-break spaces that text
/// pasted from a web page is often indented with.
std::string with_plain_layout(std::string text) {
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (size_t at = 0; (at = text.find(kNoBreakSpace, at)) != std::string::npos; ++at) {
    const bool is_layout = at == 0 || std::string_view("\n :,-").find(text[at - 1]) != std::string_view::npos;
    if (is_layout) text.replace(at, kNoBreakSpace.size(), " ");
  }
  return text;
}

void emit(const Value& value, YAML::Emitter& out) {
  static const std::regex kNotText("[-+.0-9][-+.0-9_e]*|true|false|yes|no|on|off", std::regex::icase);
  static const std::regex kVariableStart(R"(\$\{)");
  if (value.is_null()) {
    out << YAML::Null;
  } else if (value.is_scalar()) {
    if (value.is_string && std::regex_match(value.text, kNotText)) out << YAML::DoubleQuoted;
    out << std::regex_replace(value.text, kVariableStart, "$$$${");
  } else {
    if (value.children.empty() || (value.is_list() && value.children.front().is_scalar())) out << YAML::Flow;
    out << (value.is_map() ? YAML::BeginMap : YAML::BeginSeq);
    for (const Value& child : value.children) {
      if (value.is_map()) out << YAML::Key << child.key << YAML::Value;
      emit(child, out);
    }
    out << (value.is_map() ? YAML::EndMap : YAML::EndSeq);
  }
}

}  // namespace

Value parse_yaml(const std::string& text, const Place& place, Problems& problems) {
  Converter converter(place, problems);
  try {
    Value root{.place = place};
    for (const YAML::Node& document : YAML::LoadAll(with_plain_layout(text))) {
      if (document.IsNull()) continue;
      if (!root.is_null()) {
        throw InputError(
            converter.place_of(document.Mark()).text() +
            ": a second YAML document starts here; remove the '---' above it, or mend the indentation");
      }
      root = converter.convert(document, "", 0);
    }
    return root;
  } catch (const YAML::Exception& error) {
    throw InputError(concat(converter.place_of(error.mark).text(), ": not valid YAML (", error.msg, "); ",
                            syntax_advice(text, error)));
  }
}

std::string yaml_text(const Value& value) {
  YAML::Emitter out;
  out.SetNullFormat(YAML::LowerNull);
  emit(value, out);
  return std::string(out.c_str()) + "\n";
}

}  // namespace dtengine
