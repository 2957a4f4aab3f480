#pragma once

#include <functional>
#include <span>
#include <string>

namespace dtengine {

struct TarMember {
  std::string name;
  uint64_t offset = 0;  ///< Of its content.
  uint64_t size = 0;
};

using ReadAt = std::function<void(uint64_t offset, std::span<uint8_t> buffer)>;

/// Visits the files in a plain tar archive of `size` bytes, without reading their contents. Throws
/// InputError, also for an archive that is cut short, and for a member whose content is not there in one
/// piece.
void for_each_tar_member(uint64_t size, const ReadAt& read,
                         const std::function<void(const TarMember&)>& visit);

}  // namespace dtengine
