// ZCls's LMDB files. Every value is a pickle: `__keys__` lists the samples' keys in order, `classes` names
// the labels, and each sample is a pair of an image file's bytes and a label.
#include <lmdb.h>

#include "dtengine/error.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/division.h"
#include "engine/datasets/text_options.h"
#include "engine/util/class_matcher.h"
#include "engine/util/pickle.h"

namespace dtengine {
namespace {

void check(int status) {
  if (status != 0)
    throw InputError(concat("it cannot be read as an LMDB file (", mdb_strerror(status),
                            "); give one that ZCls's tools wrote"));
}

/// Read-only and without a lock, so that it also serves from a folder that cannot be written to.
class Database {
 public:
  explicit Database(const fs::path& path) {
    const uint64_t size = File::open_to_read(path).size();
    MDB_env* environment = nullptr;
    check(size == 0 ? MDB_INVALID : mdb_env_create(&environment));
    environment_.reset(environment);
    // Or it would map as much as its writer had reserved, often a terabyte.
    check(mdb_env_set_mapsize(environment, size));
    check(mdb_env_open(environment, path.c_str(),
                       MDB_NOSUBDIR | MDB_RDONLY | MDB_NOLOCK | MDB_NORDAHEAD | MDB_NOTLS, 0));
    MDB_envinfo info;
    MDB_stat statistics;
    check(mdb_env_info(environment, &info));
    check(mdb_env_stat(environment, &statistics));
    if (size / statistics.ms_psize <= info.me_last_pgno) throw InputError("it is cut short; copy it again");
    MDB_txn* transaction = nullptr;
    check(mdb_txn_begin(environment, nullptr, MDB_RDONLY, &transaction));
    transaction_.reset(transaction);
    check(mdb_dbi_open(transaction, nullptr, 0, &table_));
  }

  /// It stays valid as long as this.
  std::optional<Bytes> find(std::string_view key) const {
    MDB_val name{key.size(), const_cast<char*>(key.data())};
    MDB_val value;
    const int status = mdb_get(transaction_.get(), table_, &name, &value);
    if (status == MDB_NOTFOUND) return std::nullopt;
    check(status);
    return Bytes(static_cast<const uint8_t*>(value.mv_data), value.mv_size);
  }

 private:
  std::unique_ptr<MDB_env, decltype(&mdb_env_close)> environment_{nullptr, &mdb_env_close};
  std::unique_ptr<MDB_txn, decltype(&mdb_txn_abort)> transaction_{nullptr, &mdb_txn_abort};
  MDB_dbi table_ = 0;
};

/// Empty if there is no such key.
std::vector<std::string> list_at(const Database& database, const char* key) {
  std::optional<Bytes> bytes = database.find(key);
  if (!bytes) return {};
  std::vector<std::string> texts;
  const Pickle pickle(*bytes);
  for (const PickleNode* item : pickle.root().items) {
    if (item->kind != PickleNode::Kind::kText && item->kind != PickleNode::Kind::kInteger)
      throw InputError(concat("its '", key,
                              "' is not a list of text; write it again with a pickle protocol of 3 or more"));
    texts.push_back(item->kind == PickleNode::Kind::kText ? std::string(as_text(item->bytes))
                                                          : std::to_string(item->integer));
  }
  return texts;
}

class LmdbDataset : public Dataset {
 public:
  struct Options : TextOptions, DivisionOptions {
    fs::path file;
    bool grey = false;

    void declare(Schema& schema) {
      schema.add("file", file, "as ZCls's tools write it, or the folder that has it as data.mdb").required();
      schema.add("grey", grey, "give one channel, not three");
      DivisionOptions::declare(schema);
      TextOptions::declare(schema);
    }
  };

  LmdbDataset(const Options& options, const Context& /*context*/) try
      : path_(is_folder(options.file) ? options.file / "data.mdb" : options.file),
        real_path_(fs::weakly_canonical(path_)),
        database_(path_),
        keys_(list_at(database_, "__keys__")),
        info_{.size = std::ssize(keys_),
              .channels = options.grey ? 1 : 3,
              .class_names = list_at(database_, "classes")} {
    if (keys_.empty())
      throw InputError("it lists no samples under '__keys__'; give a file that ZCls's tools wrote");
    for (const std::string& key : keys_) samples_.push_back(parse_sample(key));
    name_classes(options.given_classes());
  } catch (...) {
    rethrow_with_context(display_path(options.file));
  }

  DatasetInfo info() const override { return info_; }
  SampleFacts facts(int64_t index) const override { return {.label = samples_.at(index).label}; }

  StoredSample read(int64_t index) const override {
    const auto& [image, label] = samples_.at(index);
    return {.image = EncodedImage(image.begin(), image.end()), .annotations = {.label = label}};
  }

  std::string name_of(int64_t index) const override {
    return concat(display_path(path_), " #", keys_.at(index));
  }
  SampleOrigin origin(int64_t index) const override {
    return {.place = real_path_ + " #" + keys_.at(index), .size = samples_.at(index).image.size()};
  }

 private:
  struct Entry {
    Bytes image;
    int64_t label;
  };

  Entry parse_sample(const std::string& key) const {
    std::optional<Bytes> bytes = database_.find(key);
    if (!bytes) throw InputError("it lists the key '" + key + "', but does not have it; write it again");
    const Pickle pickle(*bytes);
    const auto& items = pickle.root().items;
    if (items.size() != 2 || items[0]->kind != PickleNode::Kind::kText ||
        items[1]->kind != PickleNode::Kind::kInteger || items[1]->integer < 0 ||
        items[1]->integer >= 10'000'000)
      throw InputError(
          "its sample '" + key +
          "' is not a pair of an image file's bytes and a label from 0 up; write it again with those");
    return {items[0]->bytes, items[1]->integer};
  }

  /// A label is a position in the file's own list, or else in the given one.
  void name_classes(const std::vector<std::string>& given) {
    const int64_t highest = std::ranges::max(samples_, {}, &Entry::label).label;
    if (info_.class_names.empty()) info_.class_names = given.empty() ? numbered_classes(highest + 1) : given;
    if (highest >= std::ssize(info_.class_names))
      throw InputError(concat("it has the label ", highest, ", but only ", info_.class_names.size(),
                              " classes are named; name them all"));
    info_.class_names = distinct_names(std::move(info_.class_names));
    info_.classes_are_given = true;
    if (given.empty()) return;
    std::vector<bool> is_used(info_.class_names.size());
    for (const Entry& sample : samples_) is_used[sample.label] = true;
    const std::vector<int32_t> labels = impose_classes(info_, given, is_used);
    for (Entry& sample : samples_) sample.label = labels[sample.label];
  }

  fs::path path_;
  std::string real_path_;
  Database database_;
  std::vector<std::string> keys_;
  DatasetInfo info_;
  std::vector<Entry> samples_;
};

}  // namespace

void register_lmdb(Registry& registry) {
  registry.add<Divided<LmdbDataset>>("lmdb", "Images and labels in one LMDB file, as ZCls writes it");
}

}  // namespace dtengine
