#include "engine/device/arena.h"

#include <cstring>

#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20U;

TEST(Arena, BlocksNeverOverlapAndMemoryLevelsOff) {
  Arena arena(1024 * kMebibyte);
  Rng rng(0);
  std::vector<std::span<uint8_t>> live(40);
  for (int turn = 0; turn < 4000; ++turn) {
    const int64_t slot = rng.integer(0, 39);
    if (!live[slot].empty()) {
      ASSERT_EQ(std::ranges::count(live[slot], slot), live[slot].size());
      arena.release(live[slot].data());
    }
    const size_t size = rng.integer(1, 200'000);
    live[slot] = {static_cast<uint8_t*>(arena.allocate(size)), size};
    ASSERT_EQ(reinterpret_cast<uintptr_t>(live[slot].data()) % 64, 0);
    std::memset(live[slot].data(), static_cast<int>(slot), size);
  }
  EXPECT_LE(arena.footprint(), 8 * kMebibyte);  // 400 MB went through it, about 4 at a time.
}

TEST(Arena, FreedNeighboursMergeAndAFullOneSaysSo) {
  Arena arena(8 * kMebibyte);
  std::vector<void*> blocks(4);
  for (void*& block : blocks) block = arena.allocate(2 * kMebibyte);
  EXPECT_EQ(arena.allocate(1), nullptr);
  for (const int i : {0, 2, 1}) arena.release(blocks[i]);
  EXPECT_EQ(arena.allocate(6 * kMebibyte), blocks[0]);
  EXPECT_TRUE(arena.owns(blocks[3]));
  EXPECT_FALSE(arena.owns(&arena));
}

}  // namespace
}  // namespace dtengine::test
