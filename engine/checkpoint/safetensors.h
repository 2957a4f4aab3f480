// The safetensors format: the length of a JSON header as 8 little-endian bytes, the header, then the data.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "dtengine/batch.h"
#include "engine/util/byte_source.h"

namespace dtengine {

struct TensorFile {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
};

/// With `kRequired`, the first entry of the metadata is "crc32c": the checksum of every byte after its own
/// digits. Any safetensors reader still opens the file.
enum class Checksum : uint8_t { kNone, kRequired };

/// Atomic. The same content always gives the same bytes, whatever the tensors' device and layout.
void write_safetensors(const std::filesystem::path& path, const TensorFile& file,
                       Checksum checksum = Checksum::kNone);

/// Both throw InputError, with the reason, for a file that is cut, damaged or something else.
TensorFile parse_safetensors(const ByteSource& bytes, Checksum checksum = Checksum::kNone);
TensorFile read_safetensors(const std::filesystem::path& path);

/// Reads only the header. Throws InputError.
std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& path);
/// Whether the file exists and matches its checksum. It does not hold the file in memory.
bool matches_its_checksum(const std::filesystem::path& path);

/// The checksum of the tensors' names and bytes, whatever their device and layout.
std::string tensors_checksum(const NamedTensors& tensors);

/// Copies `tensors` into `all`, each under `prefix` and its name.
void add_with_prefix(NamedTensors& all, const std::string& prefix, const NamedTensors& tensors);
/// Those of `all` whose names start with `prefix`, without it.
NamedTensors with_prefix(const NamedTensors& all, const std::string& prefix);

}  // namespace dtengine
