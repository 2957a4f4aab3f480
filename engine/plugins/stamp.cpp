#include "engine/plugins/stamp.h"

#include <elf.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <vector>

#include "dtengine/error.h"
#include "dtengine/stamp.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

#if defined(__x86_64__)
constexpr int kThisMachine = EM_X86_64;
#elif defined(__aarch64__)
constexpr int kThisMachine = EM_AARCH64;
#else
#error "add this processor's ELF machine number"
#endif

void require_part(const ByteSource& file, uint64_t offset, uint64_t size) {
  if (offset > file.size() || size > file.size() - offset) {
    throw InputError(concat("the file is truncated: it ends at byte ", file.size(),
                            ", before parts that it lists; copy or build it again"));
  }
}

template <class Record>
std::vector<Record> records(const ByteSource& file, uint64_t offset, uint64_t count) {
  require_part(file, offset, count * sizeof(Record));
  std::vector<Record> table(count);
  file.read(offset, count * sizeof(Record), table.data());
  return table;
}

/// Up to the first NUL.
std::string text_in(std::span<const char> letters) {
  letters = letters.first(std::min<size_t>(letters.size(), 1024));
  return {letters.begin(), std::ranges::find(letters, 0)};
}

std::map<std::string, std::string> fields_of(std::string_view stamp) {
  std::map<std::string, std::string> fields;
  std::istringstream stream{std::string(stamp)};
  for (std::string name; std::getline(stream, name, '=');) std::getline(stream, fields[name], ';');
  return fields;
}

}  // namespace

std::string read_stamp(const ByteSource& library) {
  if (library.size() >= SELFMAG && library.text(0, SELFMAG) != ELFMAG) {
    throw InputError("the file is not a shared library; move it out of the plugin folder");
  }
  const Elf64_Ehdr header = records<Elf64_Ehdr>(library, 0, 1).front();
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kThisMachine) {
    throw InputError("the library was built for another kind of processor; build it for this one");
  }
  // dlopen maps segments without checking them, and the process dies on touching one that is cut short.
  for (const auto& segment : records<Elf64_Phdr>(library, header.e_phoff, header.e_phnum)) {
    require_part(library, segment.p_offset, segment.p_filesz);
  }

  const auto sections = records<Elf64_Shdr>(library, header.e_shoff, header.e_shnum);
  if (header.e_shstrndx < sections.size()) {
    const std::vector<char> names =
        records<char>(library, sections[header.e_shstrndx].sh_offset, sections[header.e_shstrndx].sh_size);
    for (const Elf64_Shdr& section : sections) {
      if (section.sh_name < names.size() &&
          text_in(std::span(names).subspan(section.sh_name)) == DTENGINE_STAMP_SECTION) {
        return text_in(records<char>(library, section.sh_offset, section.sh_size));
      }
    }
  }
  throw InputError(
      "the library is not a dtengine plugin: it has no stamp; if it should be one, add DTENGINE_PLUGIN to "
      "its source");
}

void check_stamp(std::string_view stamp) {
  auto theirs = fields_of(stamp);
  std::vector<std::string> mismatches;
  for (const auto& [name, ours] : fields_of(DTENGINE_STAMP)) {
    if (theirs[name] == ours) continue;
    mismatches.push_back(concat(name, " ", theirs[name].empty() ? "unknown" : theirs[name],
                                " (this dtengine has ", ours, ")"));
  }
  if (!mismatches.empty()) {
    throw InputError("the library was built with " + join(mismatches) +
                     "; rebuild it against this dtengine's SDK");
  }
}

}  // namespace dtengine
