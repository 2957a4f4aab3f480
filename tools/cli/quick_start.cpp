// Before `main`, LibTorch fills some 50 MB of the heap with its operators, and the page faults are a fifth of
// that time. So the program first gives malloc a free block of that size in huge pages. Unlike `mallopt`,
// this leaves alone how malloc treats later blocks.
#ifndef DTENGINE_SANITIZE

#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "dtengine/io/bytes.h"

namespace dtengine::cli {
namespace {

void put_heap_in_huge_pages(int /*argc*/, char** /*argv*/, char** /*environment*/) {
  // malloc would map a larger piece by itself, outside the heap.
  constexpr size_t kPieceBytes = size_t{120} << 10U;
  std::array<void* volatile, 480> pieces{};
  for (void* volatile& piece : pieces) piece = std::malloc(kPieceBytes);
  // The last piece stays, or malloc would give the others back to the system.
  for (size_t i = 0; i + 1 < pieces.size(); ++i) std::free(pieces[i]);

  size_t bytes = (pieces.size() - 1) * kPieceBytes;
  void* const block = std::malloc(bytes);
  void* start = block;
  if (block != nullptr && std::align(kHugePage, kHugePage, start, bytes) != nullptr) {
    bytes -= bytes % kHugePage;
    // A new mapping, since huge pages cannot replace the small ones that the pieces have touched.
    if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start)
      madvise(start, bytes, MADV_HUGEPAGE);
  }
  std::free(block);
}

/// The dynamic linker calls it before it initialises any library.
[[gnu::used, gnu::section(".preinit_array")]] constexpr auto kBeforeLibraries = &put_heap_in_huge_pages;

}  // namespace
}  // namespace dtengine::cli

#endif
