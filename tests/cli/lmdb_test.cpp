#include "tests/support/packed_files.h"
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

using LmdbRun = Photos;

TEST_F(LmdbRun, IsSavedAndNamesTheFileIfThatIsCutUnderIt) {
  std::vector<std::pair<std::string, int>> samples(24);
  for (int i = 0; i < 24; ++i) samples[i] = {photo(i % 3, 1000 + i), i % 3};
  write_lmdb(scratch / "train.lmdb", zcls_entries(samples, {"red", "green", "blue"}));
  Process live(scratch.path(), {"run", "photos.yaml", "output_dir=run", "train.length=1000000 epochs",
                                "data.train.dataset={name: lmdb, file: train.lmdb}"});
  wait_for(scratch / "run/best.safetensors");
  fs::resize_file(scratch / "train.lmdb", 8192);
  EXPECT_THAT(live.wait(), ends_with(1, {"train.lmdb #", "ends early", "saved at step"}));
  EXPECT_EQ(result("run")["status"], "failed");
  EXPECT_FALSE(checkpoints("run").empty());
}

}  // namespace
}  // namespace dtengine::test
