#include <archive.h>
#include <archive_entry.h>

#include <csignal>
#include <fstream>

#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

using Members = std::vector<std::pair<std::string, std::string>>;

class Shards : public Photos {
 protected:
  void write_tar(const std::string& name, const Members& members,
                 int format = ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE) const {
    archive* tar = archive_write_new();
    archive_write_set_format(tar, format);
    archive_write_open_filename(tar, scratch.write(name, "").c_str());
    for (const auto& [path, content] : members) {
      archive_entry* entry = archive_entry_new();
      archive_entry_set_pathname(entry, path.c_str());
      archive_entry_set_filetype(entry, AE_IFREG);
      archive_entry_set_size(entry, std::ssize(content));
      archive_write_header(tar, entry);
      archive_write_data(tar, content.data(), content.size());
      archive_entry_free(entry);
    }
    archive_write_free(tar);
  }

  /// The training folder's files in its own order, with a shard for each class, each packed in another way.
  Arguments pack() const {
    for (int label = 0; const fs::path& folder : list_folder(scratch / "data/train")) {
      Members images = {{"._litter.png", "x"}};
      Members labels;
      for (const fs::path& file : list_folder(folder)) {
        const std::string key = concat("./", std::string(120, 'k'), "/v1.0/", file.stem().string());
        images.emplace_back(key + ".PNG", read_text(file));
        (label == 0 ? images : labels)
            .push_back(label == 2 ? std::pair(key + ".json", std::string(R"({"label": 2})"))
                                  : std::pair(key + ".cls", concat(label, '\n')));
      }
      images.insert(images.end(), labels.begin(), labels.end());
      write_tar(concat("shards/train-0", label, ".tar"), images,
                label == 1 ? ARCHIVE_FORMAT_TAR_GNUTAR : ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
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
  for (const auto& [members, reason] : std::vector<std::pair<Members, std::string>>{
           {{{"1.png", png}, {"1.txt", "a caption"}}, "sample '1': it has no cls"},
           {{{"1.png", png}, {"1.mask.png", png}, {"1.cls", "0"}}, "set 'image_key'"},
           {{{"1.png", png}, {"1.cls", "0"}, {"1.png", png}}, "has '1.png' twice"},
           {{{"1.png", png}, {"1.cls", "0"}, {"2.png", png}, {"2.cls", "0.5"}},
            "sample '2': the label '0.5'"}}) {
    write_tar("a.tar", members);
    EXPECT_THAT(dtengine(check, cache), ends_with(2, {"a.tar", reason}));
  }
  write_tar("a.tar", {{"1.png", png}, {"1.cls", "0"}, {"2.png", png}, {"2.cls", "1"}},
            ARCHIVE_FORMAT_TAR_USTAR);
  fs::resize_file(scratch / "a.tar", 2048);  // Between two samples.
  EXPECT_THAT(dtengine(check, cache), ends_with(2, {"cut short"}));
}

}  // namespace
}  // namespace dtengine::test
