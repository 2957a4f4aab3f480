#include "engine/infer/embeddings.h"

#include <array>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {

void Embeddings::add(const std::vector<float>& row) {
  if (values_.size() != rows_ * row.size())
    throw Error("--embeddings: the number of features differs between images; resize them to one size");
  values_.insert(values_.end(), row.begin(), row.end());
  ++rows_;
}

void Embeddings::write(const fs::path& path) const {
  // The format's mark, version 1.0, and the length of a header that ends at byte 128.
  std::string header("\x93NUMPY\x01\x00\x76\x00", 10);
  header += concat("{'descr': '<f4', 'fortran_order': False, 'shape': (", rows_, ", ",
                   rows_ > 0 ? values_.size() / rows_ : 0, ")}");
  header.resize(127, ' ');
  make_folder(fs::absolute(path).parent_path());
  write_atomically(
      path,
      std::array<std::string_view, 3>{
          header, "\n", {reinterpret_cast<const char*>(values_.data()), values_.size() * sizeof(float)}});
}

}  // namespace dtengine
