// The data sets that are no more than a parser for `ListedImages`.
#include "dtengine/plugin.h"
#include "plugins/datasets/common/annotation_file_search.h"
#include "plugins/datasets/common/listed_images.h"
#include "plugins/datasets/create_ml/create_ml_file.h"
#include "plugins/datasets/cvat/cvat_file.h"
#include "plugins/datasets/label_studio/label_studio_file.h"
#include "plugins/datasets/vott/vott_file.h"

namespace dtengine {
namespace {

template <const AnnotationFormat& (*Format)()>
class ListedFormat : public ListedImages {
 public:
  struct Options : ListedImagesOptions {
    void declare(Schema& schema) {
      ListedImagesOptions::declare(schema);
      if (Format().has_tags) declare_use(schema);
    }
  };

  ListedFormat(const Options& options, const Context& context) { load(Format(), options, context); }

  static std::vector<FoundDataset> detect(const FolderListing& listing) {
    return AnnotationFileSearch{.format = Format()}.run(listing);
  }
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<ListedFormat<cvat_format>>("cvat",
                                          "Images with boxes, outlines or tags, in CVAT's XML for images");
  registry.add<ListedFormat<label_studio_format>>(
      "label_studio", "Images with boxes, outlines or choices, in Label Studio's JSON, JSON-MIN or CSV");
  registry.add<ListedFormat<vott_format>>("vott", "Images with boxes or polygons, in VoTT's JSON");
  registry.add<ListedFormat<create_ml_format>>("create_ml", "Images with boxes, in Create ML's JSON");
}

}  // namespace dtengine
