#include "dtengine/io/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <utility>

#include "dtengine/error.h"
#include "dtengine/io/bytes.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

std::string failure(std::string_view action, const fs::path& path, int code) {
  const bool is_full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  return concat("cannot ", action, " ", display_path(path), ": ", std::generic_category().message(code),
                is_full ? "; make room, then run the same command again" : "");
}

int open_to_write(const fs::path& path, int mode) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | mode, 0666);
  if (descriptor < 0) throw Error(failure("write", path, errno));
  return descriptor;
}

std::string size_text(uint64_t bytes) {
  const uint64_t mebibytes = (bytes + 1) >> 20U;
  return mebibytes >= 1024 ? concat(mebibytes / 1024, " GiB") : concat(mebibytes, " MiB");
}

/// For a large file, faulting in small pages takes longer than reading.
void prefer_huge_pages(void* data, size_t size) {
  if (std::align(kHugePage, kHugePage, data, size) != nullptr)
    madvise(data, size / kHugePage * kHugePage, MADV_HUGEPAGE);
}

template <class Buffer>
Buffer read_whole(const fs::path& path, uint64_t limit) {
  const File file = File::open_to_read(path);
  const uint64_t size = file.size();
  if (size > limit)
    throw InputError(concat(display_path(path), " has ", size, " bytes; the limit is ", size_text(limit)));
  Buffer bytes;
  bytes.reserve(size + kRoomAfterFile);
  prefer_huge_pages(bytes.data(), size);
  bytes.resize(size);
  file.read(0, {reinterpret_cast<uint8_t*>(bytes.data()), size});
  return bytes;
}

}  // namespace

File::File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::open_to_read(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw InputError(failure("read", path, errno));
  File file(descriptor, path);
  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw InputError(failure("read", path, errno));
  if (!S_ISREG(status.st_mode)) {
    throw InputError(concat("cannot read ", display_path(path), ": it is ",
                            S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file"));
  }
  return file;
}

File File::open_to_append(const fs::path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) == 0 && (S_ISLNK(status.st_mode) || status.st_nlink > 1))
    write_atomically(path, fs::is_regular_file(path) ? read_text(path) : "");
  return {open_to_write(path, O_APPEND), path};
}

File File::open_to_lock(const fs::path& path) {
  return {open_to_write(path, O_NOFOLLOW), path};
}

File File::open_folder(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) throw InputError(failure("read the folder", path, errno));
  return {descriptor, path};
}

uint64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) throw InputError(failure("read", path_, errno));
  return status.st_size;
}

void File::read(uint64_t offset, std::span<uint8_t> buffer) const {
  prefer_huge_pages(buffer.data(), buffer.size());
  while (!buffer.empty()) {
    const ssize_t got = pread(descriptor_, buffer.data(), buffer.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw InputError(failure("read", path_, errno));
    if (got == 0) throw InputError(concat(display_path(path_), " ends early, at byte ", offset));
    offset += got;
    buffer = buffer.subspan(got);
  }
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw Error(failure("write", path_, errno));
    bytes.remove_prefix(written);
  }
}

void File::sync() const {
  // EINVAL: this file system cannot sync this kind of file.
  if (fsync(descriptor_) != 0 && errno != EINVAL) throw Error(failure("write", path_, errno));
}

bool File::try_lock() const {
  // Some cluster file systems have no locks. That is no reason to refuse to train.
  return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void File::wait_for_lock() const {
  while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
}

std::optional<std::pair<uint64_t, uint64_t>> File::identity(const fs::path& path) {
  const std::optional<FileStatus> status = file_status(path);
  return status ? std::optional(std::pair(status->device, status->inode)) : std::nullopt;
}

bool File::is_at(const fs::path& path) const {
  struct stat own{};
  return fstat(descriptor_, &own) == 0 &&
         identity(path) == std::pair<uint64_t, uint64_t>(own.st_dev, own.st_ino);
}

std::optional<fs::path> File::present_path() const {
  if (is_at(path_)) return path_;
  std::error_code ignored;
  fs::path moved = fs::read_symlink(concat("/proc/self/fd/", descriptor_), ignored);
  return is_at(moved) ? std::optional(std::move(moved)) : std::nullopt;
}

std::vector<uint8_t> read_start(const fs::path& path, size_t count) {
  const File file = File::open_to_read(path);
  std::vector<uint8_t> start(std::min<uint64_t>(file.size(), count));
  file.read(0, start);
  return start;
}

std::vector<uint8_t> read_bytes(const fs::path& path, uint64_t limit) {
  return read_whole<std::vector<uint8_t>>(path, limit);
}

std::string read_text(const fs::path& path, uint64_t limit) {
  return read_whole<std::string>(path, limit);
}

void write_atomically(const fs::path& path, std::span<const std::string_view> parts) {
  if (std::error_code ignored; fs::is_other(path, ignored)) {
    const File device(open_to_write(path, 0), path);
    for (const std::string_view part : parts) device.write(part);
    return;
  }
  // All goes through the folder's descriptor, so that the file stays with it if it is renamed meanwhile.
  const int folder = open(fs::absolute(path).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) throw Error(failure("write", path, errno));
  const File opened_folder(folder, path);

  const std::string name = path.filename();
  std::string unfinished;
  int descriptor = -1;
  for (int taken = 0; descriptor < 0; ++taken) {
    unfinished = concat(name, taken > 0 ? concat('.', taken) : "", kUnfinishedSuffix);
    descriptor = openat(folder, unfinished.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0 && errno != EEXIST) throw Error(failure("write", path, errno));
  }
  try {
    const File file(descriptor, path);
    for (const std::string_view part : parts) file.write(part);
    file.sync();
    if (renameat(folder, unfinished.c_str(), folder, name.c_str()) != 0)
      throw Error(failure("write", path, errno));
  } catch (...) {
    unlinkat(folder, unfinished.c_str(), 0);
    throw;
  }
  opened_folder.sync();  // The new name is only durable once its folder has been synced too.
}

void write_atomically(const fs::path& path, std::string_view content) {
  write_atomically(path, std::span(&content, 1));
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw Error(failure("create the folder", path, error.value()));
}

std::vector<fs::directory_entry> list_folder(const fs::path& path) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    entries.push_back(*entry);
  }
  if (error) throw InputError(failure("read the folder", path, error.value()));
  std::ranges::sort(entries, {},
                    [](const auto& entry) -> const std::string& { return entry.path().native(); });
  return entries;
}

std::optional<FileStatus> file_status(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileStatus{
      .device = status.st_dev,
      .inode = status.st_ino,
      .size = static_cast<uint64_t>(status.st_size),
      .modified = (status.st_mtim.tv_sec % 9'000'000'000 * 1'000'000'000) + status.st_mtim.tv_nsec};
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool file_exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

std::string display_path(const fs::path& path) {
  std::error_code ignored;
  const fs::path relative = path.lexically_relative(fs::current_path(ignored));
  return relative.empty() || *relative.begin() == ".." ? path.string() : relative.string();
}

}  // namespace dtengine
