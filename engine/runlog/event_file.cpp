// An event file is a series of TFRecords, each a protocol buffer of TensorBoard's `Event`. So few fields are
// needed that they go by their numbers, and no code is generated.
#include "engine/runlog/event_file.h"

#include <crc32c/crc32c.h>
#include <spdlog/fmt/fmt.h>

#include <array>
#include <bit>

#include "engine/runlog/metrics_log.h"
#include "engine/runlog/protobuf_field.h"
#include "engine/util/stopwatch.h"

namespace dtengine {
namespace {

constexpr std::string_view kEventFileEnding = ".dtengine";

/// From event.proto and summary.proto.
enum EventField : uint8_t {
  kEventWallTime = 1,
  kEventStep = 2,
  kEventFileVersion = 3,
  kEventSummary = 5,
  kEventSessionLog = 7,
  kSummaryValue = 1,
  kValueTag = 1,
  kValueSimpleValue = 2,
  kSessionLogStatus = 1,
};
constexpr uint64_t kSessionStart = 1;

template <class T>
std::string little_endian(T value) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  return {bytes.begin(), bytes.end()};
}

std::string with_checksum(const std::string& bytes) {
  return bytes + little_endian<uint32_t>(std::rotr(crc32c::Crc32c(bytes), 15) + 0xa282ead8U);
}

std::string tf_record(double time, uint64_t step, const std::string& content) {
  const std::string event = protobuf_field(kEventWallTime, time) + protobuf_field(kEventStep, step) + content;
  return with_checksum(little_endian<uint64_t>(event.size())) + with_checksum(event);
}

/// TensorBoard reads a folder's files in order of name, and never goes back to an earlier one.
File replace_event_files(const fs::path& folder) {
  make_folder(folder);
  for (const fs::path& path : list_folder(folder)) {
    if (path.extension() == kEventFileEnding) fs::remove(path);
  }
  return File::open_to_append(folder /
                              fmt::format("events.out.tfevents.{:.6f}{}", unix_time(), kEventFileEnding));
}

}  // namespace

EventFile::EventFile(const fs::path& folder, const std::vector<Json>& history)
    : file_(replace_event_files(folder)), time_(unix_time()) {
  const double start = history.empty() ? time_ : time_of(history.front()).value_or(time_);
  std::string events = tf_record(start, 0, protobuf_field(kEventFileVersion, "brain.Event:2"));
  events +=
      tf_record(start, 0, protobuf_field(kEventSessionLog, protobuf_field(kSessionLogStatus, kSessionStart)));
  for (const Json& record : history) events += event_of(record);
  file_.write(events);
}

std::string EventFile::event_of(const Json& record) {
  time_ = time_of(record).value_or(time_);
  std::string values;
  for (const auto& [tag, value] : scalars_of(record))
    values += protobuf_field(kSummaryValue, protobuf_field(kValueTag, tag) +
                                                protobuf_field(kValueSimpleValue, static_cast<float>(value)));
  return tf_record(time_, record.at("step"), protobuf_field(kEventSummary, values));
}

}  // namespace dtengine
