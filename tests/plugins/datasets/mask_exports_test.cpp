// Class masks as the usual tools export them.
#include <spdlog/fmt/fmt.h>

#include "tests/plugins/datasets/found_data_fixture.h"

namespace dtengine::test {
namespace {

using testing::HasSubstr;

class MaskExports : public FoundData {
 protected:
  static constexpr int kImages = 6;  ///< The last two are for validation.
  static constexpr const char* kCounts =
      "segmentation | train 4: road 80, sky 64, tree 80 | val 2: road 24, sky 32, tree 56";
  static constexpr std::array<Color, 3> kColours = {Color{0, 0, 0}, {128, 64, 128}, {0, 128, 0}};

  enum class Kind : uint8_t { kGrey, kColour, kPalette };

  /// Rows of sky, road and tree, and a last row that is unlabelled.
  static std::string mask(int index, Kind kind = Kind::kGrey) {
    Image image({8, 8}, kind == Kind::kColour ? 3 : 1, {255, 255, 255});
    for (int row = 0; row < 7; ++row) {
      const uint8_t label = row < 2 ? 0 : 1 + static_cast<int>(row > 2 + (index % 4));
      image.fill({row, 0, {1, 8}}, kind == Kind::kColour ? kColours[label] : Color{label, label, label});
    }
    if (kind != Kind::kPalette) return png_file(image);
    std::vector<Color> palette(256, {224, 224, 192});
    std::ranges::copy(kColours, palette.begin());
    return palette_png_file(image, palette);
  }

  /// Each path is a format, in which {0} is the split and {1} the image's number.
  void lay_out(const std::string& images, const std::string& masks, Kind kind = Kind::kGrey,
               const std::string& list = "", const std::string& line = "",
               const std::string& val = "val") const {
    for (int i = 0; i < kImages; ++i) {
      const std::string split = i < 4 ? "train" : val;
      const auto filled = [&](const std::string& text) { return fmt::format(fmt::runtime(text), split, i); };
      scratch.write(filled(images), photo(i));
      scratch.write(filled(masks), mask(i, kind));
      if (!list.empty()) append(filled(list), filled(line));
    }
  }

  /// A white square on black, whose edge has greys if it is soft.
  static Image square(bool is_soft) {
    Image image({16, 16}, 1, {});
    image.fill({4, 4, {8, 8}}, {255, 255, 255});
    for (int x = 4; is_soft && x < 12; ++x) {
      *image.pixel(3, x) = 10 * x;
      *image.pixel(4, x) = 255 - (10 * x);
    }
    return image;
  }
  void lay_out_squares(const std::string& folder, const std::string& file, const char* extension) const {
    for (int i = 0; i < 2; ++i) {
      scratch.write(concat(folder, "/images/", i, ".png"), photo(i, {16, 16}));
      scratch.write(concat(folder, "/masks/", i, extension), file);
    }
  }

  const std::string names = "sky\nroad\ntree\n";
  const std::string labelmap =
      "# label:color_rgb:parts:actions\nsky:0,0,0::\nroad:128,64,128::\ntree:0,128,0::\n";
};

TEST_F(MaskExports, EveryLayoutGivesTheSameCounts) {
  lay_out("plain/{0}/images/{1}.jpg", "plain/{0}/masks/{1}.png");
  lay_out("mmseg/img_dir/{0}/{1}.jpg", "mmseg/ann_dir/{0}/{1}.png");
  lay_out("ade/images/{0}/{1}.jpg", "ade/annotations/{0}/{1}.png", Kind::kPalette, "", "", "validation");
  lay_out("beside/{0}/{1}.jpg", "beside/{0}_masks/{1}_mask.png");
  lay_out("renamed/{0}_images/image_{1}.jpg", "renamed/{0}_masks/mask_{1}.png");
  lay_out("doubled/{0}/{0}/{1}.jpg", "doubled/{0}_labels/{0}_labels/{1}.png");
  lay_out("twins/{0}/{1}.jpg", "twins/{0}/{1}.png");
  lay_out("areas/{0}/area {1}/images/1.jpg", "areas/{0}/area {1}/masks/1.png");
  lay_out("patients/{0}/p{1}/scan.tif", "patients/{0}/p{1}/scan_mask.tif");
  lay_out("context/JPEGImages/{1}.jpg", "context/SegmentationClassContext/{1}.png", Kind::kGrey,
          "context/ImageSets/SegmentationContext/{0}.txt", "{1}\n");
  const char* streets = "cityscapes/leftImg8bit/{0}/ulm/ulm_00{1}_leftImg8bit.png";
  lay_out(streets, "cityscapes/gtFine/{0}/ulm/ulm_00{1}_gtFine_labelTrainIds.png");
  lay_out(streets, "cityscapes/gtFine/{0}/ulm/ulm_00{1}_gtFine_color.png", Kind::kColour);
  for (const char* folder : {"context", "cityscapes", "plain", "mmseg", "ade", "beside", "renamed", "doubled",
                             "twins", "areas", "patients"})
    scratch.write(concat(folder, "/classes.txt"), names);
  scratch.write("beside/test/9.jpg", photo(9));

  lay_out("roboflow/{0}/{1}_jpg.rf.ab{1}.jpg", "roboflow/{0}/{1}_jpg.rf.ab{1}_mask.png", Kind::kGrey, "", "",
          "valid");
  for (const char* split : {"train", "valid"})
    scratch.write(concat("roboflow/", split, "/_classes.csv"),
                  "Pixel Value, Class\n0, sky\n1, road\n2, tree");
  for (const auto& [folder, kind] : {std::pair<std::string, Kind>("cvat", Kind::kColour),
                                     {"cvat_grey", Kind::kGrey},
                                     {"voc", Kind::kPalette}}) {
    lay_out(folder + "/JPEGImages/a {1}.jpg", folder + "/SegmentationClass/a {1}.png", kind,
            folder + "/ImageSets/Segmentation/{0}.txt", "a {1}\r\n");
    scratch.write(folder + "/SegmentationObject/a 0.png", mask(1));
    scratch.write(folder + "/Annotations/a 0.xml", "<annotation><filename>a 0.jpg</filename></annotation>");
    scratch.write(folder + "/JPEGImages/unlisted.jpg", photo(9));
    scratch.write(folder + "/labelmap.txt", labelmap + "pool:1,2,3::\n");
  }
  lay_out("camvid/{0}/{1}.jpg", "camvid/{0}annot/{1}.png", Kind::kColour, "camvid/{0}.txt",
          "/{0}/{1}.jpg {0}annot/{1}.png\n");
  scratch.write("camvid/label_colors.txt", "0 0 0 sky\n128 64 128 road\n0 128 0 tree\n");
  lay_out("paddle/images/a {1}.jpg", "paddle/labels/b{1}.png", Kind::kPalette, "paddle/{0}_list.txt",
          "images/a {1}.jpg labels/b{1}.png\n");
  scratch.write("paddle/labels.txt", "__ignore__\n" + names);
  lay_out("deepglobe/{0}/{1}_sat.jpg", "deepglobe/{0}/{1}_mask.png", Kind::kColour);
  scratch.write("deepglobe/class_dict.csv", "name,r,g,b\nsky,0,0,0\nroad,128,64,128\ntree,0,128,0\n");
  for (const char* split : {"train", "val"}) scratch.write(concat("named/", split, ".csv"), "filename\n");
  lay_out("named/images/{1}.jpg", "named/masks/{1}.png", Kind::kGrey, "named/{0}.csv", "{1}.jpg\n");
  scratch.write("named/classes.json", R"({"sky": 0, "road": 1, "tree": 2, "unlabeled": 255})");
  lay_out("dict/{0}/{1}.jpg", "dict/{0}_labels/{1}_L.png", Kind::kColour);
  scratch.write("dict/class_dict.csv", read_text(scratch / "deepglobe/class_dict.csv"));
  lay_out("json/{0}/images/{1}.jpg", "json/{0}/masks/{1}.png", Kind::kColour);
  scratch.write("json/classes.json", R"({"classes": [{"title": "tree", "color": "#008000"},
      {"title": "road", "color": "#804080"}, {"title": "sky", "color": "#000000"},
      {"title": "Unlabeled", "color": "#FFFFFF"}]})");

  for (const fs::path& folder : list_folder(scratch.path()))
    EXPECT_EQ(found_in(folder.filename()), kCounts) << folder;
}

TEST_F(MaskExports, LabelmesConvertedFoldersAreOneSplit) {
  lay_out("set/JPEGImages/{1}.jpg", "set/SegmentationClassPNG/{1}.png", Kind::kPalette);
  scratch.write("set/SegmentationClass/0.npy", "");
  scratch.write("set/SegmentationClassVisualization/0.jpg", photo(0));
  scratch.write("set/blurred.txt", "0\n1\n");
  scratch.write("set/class_names.txt", "_background_\nroad\ntree");
  EXPECT_EQ(found_in("set"), "segmentation | train 6: _background_ 96, road 104, tree 136");
}

TEST_F(MaskExports, ClassesWithoutNamesAreNamedByTheirValues) {
  for (const Kind kind : {Kind::kGrey, Kind::kPalette}) {
    lay_out("set/images/{1}.jpg", "set/masks/{1}.png", kind);
    EXPECT_EQ(found_in("set"), "segmentation | train 6: 0 96, 1 104, 2 136");
  }
  lay_out("set/images/{1}.jpg", "set/masks/{1}.png", Kind::kColour);
  EXPECT_EQ(found_in("set"), "segmentation | train 6: #000000 96, #008000 136, #804080 104, #ffffff 48");
}

TEST_F(MaskExports, BlackAndWhiteMasksHaveTwoClassesHoweverTheyAreSaved) {
  Image indices({16, 16}, 1, {1, 1, 1});
  indices.fill({4, 4, {8, 8}}, {});
  lay_out_squares("sharp", png_file(square(false)), ".png");
  lay_out_squares("soft", png_file(square(true)), ".png");
  lay_out_squares("jpeg", jpeg_file(square(false)), ".jpg");
  lay_out_squares("optimised", palette_png_file(indices, {{255, 255, 255}, {0, 0, 0}}), ".png");
  for (const char* folder : {"sharp", "soft", "jpeg", "optimised"})
    EXPECT_EQ(found_in(folder), "segmentation | train 2: 0 384, 255 128") << folder;
  for (const std::string folder : {"sharp", "soft", "jpeg"}) {
    for (const char* text : {"background\nspot\n", "spot\n"}) {
      scratch.write(folder + "/classes.txt", text);
      EXPECT_EQ(found_in(folder), "segmentation | train 2: background 384, spot 128") << folder;
    }
  }
}

TEST_F(MaskExports, SoftEdgesAreRefusedWithTheOptionThatReadsThem) {
  lay_out_squares("soft", png_file(square(true)), ".png");
  lay_out_squares("jpeg", jpeg_file(square(false)), ".jpg");
  for (const char* folder : {"soft", "jpeg"}) {
    const std::string options =
        fmt::format("mask_folder, images: '@/{0}/images', masks: '@/{0}/masks'", folder);
    const std::string named = options + ", classes: {background: 0, spot: 255}";
    for (const std::string& refused : {options, named})
      EXPECT_THAT(refusal([&] { counts_in(*open(refused)); }), HasSubstr("add 'nearest_class: true'"));
    EXPECT_EQ(counts_in(*open(named + ", nearest_class: true")), "2: background 384, spot 128");
    EXPECT_THAT(refusal([&] { open(options + ", classes: [background, spot], nearest_class: true"); }),
                HasSubstr("the values 0 and 1"));
  }
}

TEST_F(MaskExports, AClassWithoutPixelsIsKeptUnless255CouldBeIt) {
  lay_out("images/{1}.jpg", "masks/{1}.png");
  const std::string options = "mask_folder, images: '@/images', masks: '@/masks', classes: ";
  EXPECT_THAT(open(options + "[sky, road, tree, pool]")->info().class_names, testing::SizeIs(4));
  EXPECT_THAT(refusal([&] { open(options + "{sky: 0, road: 1, tree: 20}"); }),
              HasSubstr("no mask has a pixel of tree"));
  for (int i = 0; i < kImages; ++i) {
    Image image = square(false);
    *image.pixel(0, 0) = 1;
    scratch.write(concat("masks/", i, ".png"), png_file(image));
  }
  EXPECT_THAT(refusal([&] { open(options + "[sky, road, tree]"); }),
              HasSubstr("no mask has a pixel of tree"));
  EXPECT_THAT(open(options + "[sky, road, tree], ignore: 255")->info().class_names, testing::SizeIs(3));
}

TEST_F(MaskExports, AFolderForEachAreaIsReadByItsParentOrByAPattern) {
  lay_out("data/area {1}/images/1.jpg", "data/area {1}/masks/1.png");
  for (const char* paths :
       {"images: '@/data', masks: '@/data'", "images: '@/data/*/images', masks: '@/data/*/masks'"})
    EXPECT_EQ(counts_in(*open(concat("mask_folder, classes: [sky, road, tree], ", paths))),
              "6: road 104, sky 96, tree 136");
  EXPECT_THAT(refusal([&] { open("mask_folder, images: '@/data/*/photos', masks: '@/data/*/masks'"); }),
              HasSubstr("no folder matches"));
}

TEST_F(MaskExports, ClassFilesAreReadHoweverTheyAreSavedOrRefusedWithTheLine) {
  lay_out("images/{1}.jpg", "masks/{1}.png", Kind::kColour);
  const auto counts = [&](const std::string& text, const char* more = "") {
    scratch.write("classes", text);
    return counts_in(
        *open(concat("mask_folder, images: '@/images', masks: '@/masks', classes: '@/classes'", more)));
  };
  for (const char* text :
       {"\xEF\xBB\xBFMy "
        "classes\r\n\r\nClass;Red;Green;Blue;\r\nsky;0;0;0;\r\nroad;128;64;128;\r\ntree;0;128;0;\r\n;;;;\r\n",
        "id,color,name\n7,#000000,sky\n8,#804080,road\n9,#008000,tree\n",
        "sky 0 0 0\nroad 128 64 128\ntree\t0 128 0\n",
        R"({"sky": [0, 0, 0], "road": "#804080", "tree": [0, 128, 0]})"})
    EXPECT_EQ(counts(text), "6: road 104, sky 96, tree 136") << text;
  const std::string table = "name,r,g,b\nsky,0,0,0\nroad,128,64,128\ntree,0,128,0\n";
  for (const auto& [last_row, classes] :
       {std::pair("Total,128,192,128", 3), {"Total,128,300,128", 3}, {"total,1,2,3", 4}}) {
    scratch.write("classes", table + last_row);
    EXPECT_THAT(
        open("mask_folder, images: '@/images', masks: '@/masks', classes: '@/classes'")->info().class_names,
        testing::SizeIs(classes))
        << last_row;
  }
  EXPECT_EQ(counts(labelmap, ", ignore: [[0, 0, 0], 255]"), "6: road 104, tree 136");
  EXPECT_THAT(refusal([&] { counts(labelmap + "pool:0,300,0::\n"); }), HasSubstr("line 5, 'pool:0,300,0::'"));
  EXPECT_THAT(refusal([&] { counts(labelmap + "pool:0,128,0::\n"); }), HasSubstr("[0, 128, 0] to 'pool'"));
}

TEST_F(MaskExports, AListedImageThatIsMissingIsNamed) {
  lay_out("images/{1}.jpg", "masks/{1}.png");
  const auto problem = [&](const char* text, const char* folders) {
    scratch.write("list.txt", text);
    return refusal([&] { open(concat("mask_folder, list: '@/list.txt', ", folders)); });
  };
  EXPECT_THAT(problem("0\n7\n", "images: '@/images', masks: '@/masks'"), HasSubstr("list.txt, line 2: "));
  EXPECT_THAT(problem("images/0.jpg masks/7.png\n", "images: '@', masks: '@'"),
              HasSubstr("line 1: there is no "));
  EXPECT_THAT(problem("images/0.jpg masks/0.png\nimages/1.jpg\n", "images: '@', masks: '@'"),
              HasSubstr("'unannotated'"));
}

TEST_F(MaskExports, MasksUnderAnyNameAreNoClassAndClassesAboutMasksAreNoMasks) {
  lay_out("pairs/input/{1}.jpg", "pairs/output/{1}.png");
  EXPECT_THAT(found_in("pairs"), testing::StartsWith("segmentation | train 6"));
  for (int i = 0; i < 4; ++i) {
    for (const char* folder : {"faces/mask/", "faces/normal/", "more/with_mask/", "more/without_mask/"})
      scratch.write(concat(folder, i, ".png"), photo(i));
  }
  EXPECT_EQ(found_in("faces"), "classification | train 8: mask 4, normal 4");
  EXPECT_EQ(found_in("more"), "classification | train 8: with_mask 4, without_mask 4");
}

}  // namespace
}  // namespace dtengine::test
