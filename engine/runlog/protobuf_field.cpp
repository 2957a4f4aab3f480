#include "engine/runlog/protobuf_field.h"

#include <google/protobuf/unknown_field_set.h>

#include <bit>
#include <stdexcept>

namespace dtengine {

std::string protobuf_field(int number, const std::variant<uint64_t, double, float, std::string>& value) {
  google::protobuf::UnknownFieldSet message;
  if (const auto* integer = std::get_if<uint64_t>(&value)) message.AddVarint(number, *integer);
  if (const auto* wide = std::get_if<double>(&value))
    message.AddFixed64(number, std::bit_cast<uint64_t>(*wide));
  if (const auto* narrow = std::get_if<float>(&value))
    message.AddFixed32(number, std::bit_cast<uint32_t>(*narrow));
  if (const auto* text = std::get_if<std::string>(&value)) message.AddLengthDelimited(number, *text);
  std::string bytes;
  if (!message.SerializeToString(&bytes)) throw std::length_error("a protocol buffer is too large");
  return bytes;
}

}  // namespace dtengine
