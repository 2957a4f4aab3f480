#include "engine/data/decode.h"

#include <string_view>

#include "dtengine/error.h"

namespace dtengine {

Image decode_image(std::span<const uint8_t> file) {
  const std::string_view start(reinterpret_cast<const char*>(file.data()), file.size());
  if (start.starts_with("\xFF\xD8\xFF")) return decode_jpeg(file);
  if (start.starts_with("\x89PNG")) return decode_png(file);
  throw InputError(file.empty() ? "the file is empty; replace or remove it"
                                : "the file is neither JPEG nor PNG; convert or remove it");
}

}  // namespace dtengine
