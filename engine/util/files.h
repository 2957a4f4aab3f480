// File access whose errors name the file and the reason.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dtengine {

namespace fs = std::filesystem;

/// An open file descriptor.
class File {
 public:
  /// Throws InputError. Refuses a pipe or a device, which could block for ever.
  static File open_to_read(const fs::path& path);
  /// Creates the file if need be.
  static File open_to_append(const fs::path& path);

  /// Waits for an exclusive lock on a folder, which lasts as long as the result.
  static File wait_for_folder(const fs::path& path);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  uint64_t size() const;
  /// Fills `buffer` from `offset`, or throws InputError.
  void read(uint64_t offset, std::span<uint8_t> buffer) const;
  void write(std::string_view bytes) const;
  void sync() const;
  /// Takes an exclusive lock that ends with the process. False if another process has it.
  bool try_lock() const;

 private:
  friend void write_atomically(const fs::path& path, std::span<const std::string_view> parts);

  File(int descriptor, fs::path path);

  int descriptor_;
  fs::path path_;
};

/// The capacity that is left after what is read, so that simdjson needs no padded copy.
inline constexpr size_t kRoomAfterFile = 64;

/// Throws InputError, also for a file of more than `limit` bytes.
std::vector<uint8_t> read_bytes(const fs::path& path, uint64_t limit = UINT64_MAX);
std::string read_text(const fs::path& path, uint64_t limit = UINT64_MAX);

/// The ending of a file that write_atomically has not finished.
inline constexpr std::string_view kUnfinishedSuffix = ".partial";

/// Whatever happens, even a loss of power, `path` is either as it was or has all of `parts`.
void write_atomically(const fs::path& path, std::span<const std::string_view> parts);
void write_atomically(const fs::path& path, std::string_view content);

/// Creates the folder and its parents if they are missing.
void make_folder(const fs::path& path);

/// A folder's entries, in order of name. Throws InputError.
std::vector<fs::directory_entry> list_folder(const fs::path& path);

/// `path` relative to the current folder if it lies within it, for messages.
std::string display_path(const fs::path& path);

}  // namespace dtengine
