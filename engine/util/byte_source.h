#pragma once

#include <algorithm>
#include <vector>

#include "dtengine/io/bytes.h"
#include "dtengine/io/files.h"

namespace dtengine {

/// A view of bytes in memory or in an open file, for a parser that reads only the parts that it needs.
class ByteSource {
 public:
  ByteSource(Bytes bytes) : bytes_(bytes), size_(bytes.size()) {}
  ByteSource(const std::vector<uint8_t>& bytes) : ByteSource(Bytes(bytes)) {}
  ByteSource(const File& file) : file_(&file), size_(file.size()) {}

  uint64_t size() const { return size_; }

  /// The `count` bytes from `offset` on must lie within the source.
  void read(uint64_t offset, size_t count, void* to) const {
    const std::span buffer(static_cast<uint8_t*>(to), count);
    if (file_ != nullptr) return file_->read(offset, buffer);
    std::ranges::copy(bytes_.subspan(offset, count), buffer.begin());
  }

  std::string text(uint64_t offset, size_t count) const {
    std::string part(count, '\0');
    read(offset, count, part.data());
    return part;
  }

 private:
  Bytes bytes_;
  const File* file_ = nullptr;
  uint64_t size_;
};

}  // namespace dtengine
