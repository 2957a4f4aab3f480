#include <csignal>
#include <fstream>

#include "tests/support/packed_files.h"
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

class Shards : public Photos {
 protected:
  void write_tar(const std::string& name, const TarMembers& members,
                 TarFormat format = TarFormat::kPax) const {
    scratch.write(name, tar_file(members, format));
  }

  /// The training folder's files in its own order, with a shard for each class, each packed in another way.
  Arguments pack() const {
    for (int label = 0; const fs::path& folder : list_folder(scratch / "data/train")) {
      TarMembers images = {{"._litter.png", "x"}};
      TarMembers labels;
      for (const fs::path& file : list_folder(folder)) {
        const std::string key = concat("./", std::string(120, 'k'), "/v1.0/", file.stem().string());
        images.emplace_back(key + ".PNG", read_text(file));
        (label == 0 ? images : labels)
            .push_back(label == 2 ? std::pair(key + ".json", std::string(R"({"label": 2})"))
                                  : std::pair(key + ".cls", concat(label, '\n')));
      }
      images.insert(images.end(), labels.begin(), labels.end());
      write_tar(concat("shards/train-0", label, ".tar"), images,
                label == 1 ? TarFormat::kGnu : TarFormat::kPax);
      ++label;
    }
    return {
        "data.train.dataset={name: webdataset, shards: 'shards/train-{00..02}.tar', classes: [blue, green, "
        "red]}"};
  }

  Environment cache = {{"DTENGINE_CACHE", scratch / "cache"}};
};

TEST_F(Shards, TrainAsTheLooseFilesDoOnAnyRanksAndThroughAResume) {
  const Arguments shards = pack();
  ASSERT_THAT(train("loose"), ends_with(0));
  Environment killed = cache;
  killed["TINY_FAULT"] = "kill 6";
  ASSERT_THAT(train("packed", shards, killed), ends_with(-SIGKILL));
  ASSERT_THAT(train("packed", shards, cache), ends_with(0, {"resuming"}));
  expect_same_run("packed", "loose");
  ASSERT_THAT(train("loose2", ranks(2)), ends_with(0));
  ASSERT_THAT(train("packed2", shards + ranks(2), cache), ends_with(0));
  expect_same_run("packed2", "loose2");
}

TEST_F(Shards, AnIndexIsKeptUntilItOrItsShardChanges) {
  const Arguments check =
      Arguments{"check", "photos.yaml"} + pack() + Arguments{"data.train.dataset.shards=shards"};
  ASSERT_THAT(dtengine(check, cache), ends_with(0));
  const std::map<fs::path, std::string> indices = contents("cache/shards");
  ASSERT_EQ(indices.size(), 3);
  scratch.write("cache/shards" / indices.begin()->first, indices.begin()->second.substr(1));
  ASSERT_THAT(dtengine(check, cache), ends_with(0));
  EXPECT_EQ(contents("cache/shards"), indices);

  // With its first header wiped, only a start that does not read the headers can go on.
  const fs::path shard = scratch / "shards/train-01.tar";
  const auto written = fs::last_write_time(shard);
  std::fstream(shard, std::ios::in | std::ios::out) << std::string(512, 'x');
  fs::last_write_time(shard, written);
  EXPECT_THAT(dtengine(check, cache), ends_with(0));
  fs::last_write_time(shard, written + std::chrono::seconds(1));
  EXPECT_THAT(dtengine(check, cache), ends_with(2, {"train-01.tar: it is not a plain tar file"}));
}

TEST_F(Shards, WhatIsWrongIsNamed) {
  const Arguments check = {"check", "photos.yaml", "data.train.dataset={name: webdataset, shards: 'a*.tar'}"};
  EXPECT_THAT(dtengine(check, cache), ends_with(2, {"there is no a*.tar"}));
  const std::string png = photo(0, 0);
  for (const auto& [members, reason] : std::vector<std::pair<TarMembers, std::string>>{
           {{{"1.png", png}, {"1.txt", "a caption"}}, "sample '1': it has no cls"},
           {{{"1.png", png}, {"1.mask.png", png}, {"1.cls", "0"}}, "set 'image_key'"},
           {{{"1.png", png}, {"1.cls", "0"}, {"1.png", png}}, "has '1.png' twice"},
           {{{"1.png", png}, {"1.cls", "0"}, {"2.png", png}, {"2.cls", "0.5"}},
            "sample '2': the label '0.5'"}}) {
    write_tar("a.tar", members);
    EXPECT_THAT(dtengine(check, cache), ends_with(2, {"a.tar", reason}));
  }
  write_tar("a.tar", {{"1.png", png}, {"1.cls", "0"}, {"2.png", png}, {"2.cls", "1"}}, TarFormat::kUstar);
  fs::resize_file(scratch / "a.tar", 2048);  // Between two samples.
  EXPECT_THAT(dtengine(check, cache), ends_with(2, {"cut short"}));
}

}  // namespace
}  // namespace dtengine::test
