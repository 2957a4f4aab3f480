// One field of a protocol buffer. Fields that follow each other are a message.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace dtengine {

std::string protobuf_field(int number, const std::variant<uint64_t, double, float, std::string>& value);

}  // namespace dtengine
