// The same few objects, laid out as each of the usual tools exports them, are found and read alike.
#include "dtengine/io/image_paths.h"
#include "dtengine/io/json.h"
#include "tests/plugins/datasets/export_layouts.h"
#include "tests/plugins/datasets/objects_fixture.h"

namespace dtengine::test::exports {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Exports : public ObjectFormats {
 protected:
  struct Reading {
    std::string dataset;
    FoundDataset found;
  };

  void write(const ExportLayout& layout) const {
    for (const Exported& image : images) scratch.write("set/" + filled_for(layout.images, image), jpeg);
    for (const ExportedFile& file : layout.files) {
      std::map<std::string, std::array<std::string, 2>> lists;
      for (const Exported& image : images) {
        const std::string row = filled_for(file.row, image);
        const size_t mark = std::min(row.find('@'), row.size());
        auto& [first, second] = lists[filled_for(file.path, image)];
        first += (first.empty() ? "" : file.separator) + row.substr(0, mark);
        if (mark < row.size()) second += (second.empty() ? "" : file.separator) + row.substr(mark + 1);
      }
      for (const auto& [path, rows] : lists) {
        std::string tail = file.tail;
        if (const size_t mark = tail.find('@'); mark != std::string::npos) tail.replace(mark, 1, rows[1]);
        scratch.write("set/" + path, concat(file.head, rows[0], tail));
      }
    }
  }
  void write(const std::string& title) const {
    const std::vector<ExportLayout> layouts = export_layouts();
    write(*std::ranges::find(layouts, title, &ExportLayout::title));
  }

  std::vector<Reading> readings(const fs::path& named = "set") const {
    const bool is_file = !is_folder(scratch / named);
    FolderListing listing{.root = scratch / (is_file ? named.parent_path() : named),
                          .named_file = is_file ? named.filename() : ""};
    for_each_file(listing.root, [&](const fs::path& file) {
      listing.files.push_back(file.lexically_relative(listing.root));
    });
    std::ranges::sort(listing.files);
    std::vector<Reading> all;
    for (const Registry::Entry& entry : registry().entries()) {
      for (FoundDataset& found : entry.detect ? entry.detect(listing) : std::vector<FoundDataset>()) {
        if (found.standing != FoundDataset::Standing::kFallback)
          all.push_back({entry.name, std::move(found)});
      }
    }
    return all;
  }
  std::vector<Reading> usual_readings(const fs::path& named = "set") const {
    std::vector<Reading> usual = readings(named);
    std::erase_if(usual,
                  [](const Reading& each) { return each.found.standing != FoundDataset::Standing::kUsual; });
    return usual;
  }
  /// Such as "coco detection", and "coco (segmentation)" for a reading on request.
  std::vector<std::string> tasks() const {
    std::vector<std::string> lines;
    for (const auto& [dataset, found] : readings()) {
      const bool is_usual = found.standing == FoundDataset::Standing::kUsual;
      lines.push_back(concat(dataset, is_usual ? " " : " (", found.task, is_usual ? "" : ")"));
    }
    return lines;
  }

  static std::string options_of(const std::string& dataset, const Value& options) {
    const std::string text = json_text(json_of(options));
    return concat("name: ", dataset, ", ", text.substr(1, text.size() - 2));
  }
  /// Each split's objects, without the images' names and the masks.
  std::vector<std::string> objects_of(const Reading& reading) const {
    const std::string train = options_of(reading.dataset, reading.found.train);
    std::vector<std::string> lines;
    const auto add = [&](const std::string& options, Split split, const char* prefix) {
      EXPECT_THAT(open(options, split)->info().class_names, ElementsAre("cat", "dog"));
      for (const std::string& line : described(options, split)) {
        const std::string objects = line.substr(line.find(':'));
        lines.push_back(prefix + objects.substr(0, objects.find(" of ")));
      }
    };
    add(train, Split::kTraining, "train");
    if (reading.found.val || open(train, Split::kTraining)->info().has_validation_split)
      add(options_of(reading.dataset, reading.found.val.value_or(reading.found.train)), Split::kValidation,
          "val");
    std::ranges::sort(lines);
    return lines;
  }
  std::vector<std::string> truth(bool has_splits = true) const {
    std::vector<std::string> lines;
    for (const Exported& image : images)
      lines.push_back(filled_for(
          has_splits ? "{split}: {name} {left} 5 {right} 15" : "train: {name} {left} 5 {right} 15", image));
    std::ranges::sort(lines);
    return lines;
  }

  ExportedImages images = {{"a", "train", 0, 2},
                           {"b", "train", 1, 20},
                           {"c", "train", 1, 28},
                           {"d", "val", 0, 4},
                           {"e", "val", 1, 24}};
};

class ExportsOfTool : public Exports, public testing::WithParamInterface<ExportLayout> {};

TEST_P(ExportsOfTool, HasOneUsualReadingWithTheSameObjects) {
  write(GetParam());
  const std::vector<Reading> usual = usual_readings();
  ASSERT_EQ(usual.size(), 1) << join(tasks());
  EXPECT_EQ(usual[0].dataset, GetParam().dataset);
  EXPECT_EQ(usual[0].found.task, "detection");
  EXPECT_EQ(usual[0].found.test.has_value(), false);
  EXPECT_EQ(objects_of(usual[0]), truth(GetParam().has_splits));

  const std::vector<Reading> by_path = usual_readings(usual[0].found.annotations);
  ASSERT_EQ(by_path.size(), 1) << usual[0].found.annotations;
  EXPECT_EQ(objects_of(by_path[0]), truth(GetParam().has_splits));
}

INSTANTIATE_TEST_SUITE_P(Layouts, ExportsOfTool, testing::ValuesIn(export_layouts()),
                         [](const auto& each) { return each.param.title; });

TEST_F(Exports, TheSplitsMayUseTheSameNames) {
  images[3].stem = "a";
  images[4].stem = "b";
  for (const char* title : {"cvat_project", "cvat_coco", "coco_itself", "kaggle_table", "kaggle_voc",
                            "labelme_apart", "label_img_create_ml"}) {
    SCOPED_TRACE(title);
    fs::remove_all(scratch / "set");
    write(title);
    EXPECT_EQ(objects_of(usual_readings().at(0)), truth());
  }
}

TEST_F(Exports, AnUploadIsFoundUnderItsNameWithBlanksAndBrackets) {
  images[0].stem = "photo_1";
  for (const char* title : {"label_studio", "label_studio_coco", "label_studio_yolo", "label_studio_voc"}) {
    SCOPED_TRACE(title);
    fs::remove_all(scratch / "set");
    write(title);
    fs::rename(scratch / "set/images/photo_1.jpg", scratch / "set/images/photo (1).jpg");
    EXPECT_EQ(objects_of(usual_readings().at(0)), truth(false));
  }
}

TEST_F(Exports, ATestSplitCountsOnlyIfItHasAnnotations) {
  for (const char* title :
       {"roboflow_yolo", "roboflow_voc", "roboflow_coco", "roboflow_darknet", "roboflow_tensorflow"}) {
    SCOPED_TRACE(title);
    fs::remove_all(scratch / "set");
    write(title);
    scratch.write("set/test/images/z.jpg", jpeg);
    EXPECT_FALSE(usual_readings().at(0).found.test);
    EXPECT_EQ(objects_of(usual_readings().at(0)), truth());
    fs::remove_all(scratch / "set/test");
    fs::copy(scratch / "set/valid", scratch / "set/test", fs::copy_options::recursive);
    const Reading reading = usual_readings().at(0);
    const auto test = open(options_of(reading.dataset, reading.found.test.value_or(Value::map())));
    EXPECT_EQ(test->info().size, 2);
    EXPECT_THAT(test->name_of(0), testing::HasSubstr("set/test/"));
  }
}

TEST_F(Exports, OutlinesAreInstanceMasksAndServeTheOtherTasksOnRequest) {
  write({.images = "{file}", .files = {{"{stem}.txt", "{label} 0.1 0.1 0.9 0.2 0.7 0.9 0.2 0.8"}}});
  EXPECT_THAT(tasks(), ElementsAre("yolo (detection)", "yolo instance_segmentation", "yolo (segmentation)"));
  fs::remove_all(scratch / "set");
  write("roboflow_coco_corners");
  EXPECT_THAT(tasks(), ElementsAre("coco detection", "coco (instance_segmentation)", "coco (segmentation)"));
}

TEST_F(Exports, OutlinesThatDivideTheImagesAreForSegmentation) {
  write({.images = "{file}", .files = {{"{stem}.txt", "0 0 0 1 0 0 1\n1 1 0.02 1 1 0.02 1"}}});
  EXPECT_THAT(tasks(), ElementsAre("yolo (detection)", "yolo (instance_segmentation)", "yolo segmentation"));
}

TEST_F(Exports, EachOfTwoFormatsInAFolderIsReadWithoutTheOther) {
  write("yolo_predictions");
  fs::rename(scratch / "set", scratch / "first");
  write("voc_itself");
  fs::rename(scratch / "first", scratch / "set/first");
  const std::vector<Reading> usual = usual_readings();
  ASSERT_EQ(usual.size(), 2);
  for (const Reading& reading : usual) EXPECT_EQ(objects_of(reading), truth()) << reading.dataset;
}

TEST_F(Exports, TagsAreClassesUnlessThereAreObjects) {
  const auto tasks_with = [&](const std::string& inside) {
    write({.images = "{file}",
           .files = {{"annotations.xml", "<image name='{file}'><tag label='{name}'/>" + inside + "</image>",
                      "<annotations>", "", "</annotations>"}}});
    return tasks();
  };
  EXPECT_THAT(tasks_with(""), ElementsAre("cvat classification", "cvat (multi_label)"));
  EXPECT_THAT(tasks_with("<tag label='pet'/>"), ElementsAre("cvat multi_label"));
  EXPECT_THAT(tasks_with("<box label='ear' xtl='1' ytl='1' xbr='5' ybr='5'/>"),
              ElementsAre("cvat detection", "cvat (classification)", "cvat (multi_label)"));
  EXPECT_THAT(open(options_of("cvat", readings().at(1).found.train))->info().class_names,
              ElementsAre("cat", "dog"));
}

TEST_F(Exports, TheMasksThatCvatFlagsAsCrowdsAreObjects) {
  const auto role_with = [&](const std::string& attributes) {
    write({.images = "{file}",
           .files = {coco_json(
               "instances.json", "{file}", R"({"id": 1, "name": "cat"}, {"id": 2, "name": "dog"})",
               R"(, "iscrowd": {label}, "segmentation": {"size": [20, 40], "counts": [5, 30, 765]})" +
                   attributes)}});
    const Value options = usual_readings().at(0).found.train;
    return options.find("crowds") != nullptr ? options.find("crowds")->text : "unset";
  };
  EXPECT_EQ(role_with(R"(, "attributes": {"occluded": false})"), "objects");
  EXPECT_EQ(role_with(""), "unset");
}

TEST_F(Exports, TwoAnnotationsAreTwoReadingsAndOtherFilesAreNone) {
  for (const char* name : {"a.jpg", "b.jpg"}) scratch.write(concat("set/", name), jpeg);
  scratch.write("set/package.json", R"({"name": "shapes", "categories": ["images"]})");
  scratch.write("set/model.yaml", "nc: 80\nbackbone: []\n");
  scratch.write("set/notes.txt", "taken on 3 May\n");
  scratch.write("set/README.txt", "Each box is given as\nx y width height\nin pixels.\n");
  scratch.write("set/camera.txt", "1 0 0 0 1 0\n");
  scratch.write("set/things.csv", "thing,box,bag\nfirst,0,1\nsecond,1,1\n");
  scratch.write("set/feed.xml", "<rss/>");
  EXPECT_THAT(tasks(), IsEmpty());

  fs::remove_all(scratch / "set");
  write("label_studio");
  fs::copy(scratch / "set/project-1.json", scratch / "set/project-1-later.json");
  EXPECT_THAT(tasks(), ElementsAre("label_studio detection", "label_studio detection"));
  EXPECT_EQ(usual_readings("set/project-1.json").size(), 1);

  fs::remove_all(scratch / "set");
  write("cvat_project");
  write("kaggle_voc");
  ASSERT_THAT(tasks(), testing::UnorderedElementsAre("cvat detection", "voc detection"));
}

}  // namespace
}  // namespace dtengine::test::exports
