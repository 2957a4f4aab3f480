// How each of the usual tools lays out the same few objects.
#pragma once

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "dtengine/text.h"

namespace dtengine::test::exports {

/// An image of 40 by 20 pixels with one box, which is 10 wide and reaches from row 5 to row 15.
struct Exported {
  std::string stem;
  std::string split;
  int label = 0;
  int left = 0;

  const char* name() const { return label == 0 ? "cat" : "dog"; }
  std::string file() const { return stem + ".jpg"; }
  std::string upload() const { return "0a1b2c3d-" + stem; }
};
using ExportedImages = std::vector<Exported>;

/// Replaces {stem}, {file}, {upload}, {split}, {Split}, {valid}, {name}, {label}, {id}, {left}, {right}, {x}
/// for the box's centre, and {percent} and {share} for its left side and its centre.
inline std::string filled_for(const std::string& pattern, const Exported& image) {
  const bool is_train = image.split == "train";
  std::string text = pattern;
  for (const auto& [key, value] :
       std::map<std::string, std::string>{{"{stem}", image.stem},
                                          {"{file}", image.file()},
                                          {"{upload}", image.upload()},
                                          {"{split}", image.split},
                                          {"{Split}", is_train ? "Train" : "Validation"},
                                          {"{valid}", is_train ? "train" : "valid"},
                                          {"{name}", image.name()},
                                          {"{label}", concat(image.label)},
                                          {"{id}", concat(image.label + 1)},
                                          {"{left}", concat(image.left)},
                                          {"{right}", concat(image.left + 10)},
                                          {"{x}", concat(image.left + 5)},
                                          {"{percent}", concat(image.left * 2.5)},
                                          {"{share}", concat((image.left + 5) / 40.0)}}) {
    for (size_t at = 0; (at = text.find(key, at)) != std::string::npos;) text.replace(at, key.size(), value);
  }
  return text;
}

/// The images whose `path` is the same share a file, which has their rows between `head` and `tail`.
struct ExportedFile {
  std::string path;
  std::string row;
  std::string head;
  std::string separator;
  std::string tail;
};

struct ExportLayout {
  std::string title;
  std::string dataset;
  std::string images;
  std::vector<ExportedFile> files;
  bool has_splits = true;
};

// NOLINTNEXTLINE(readability-identifier-naming)
inline void PrintTo(const ExportLayout& layout, std::ostream* stream) {
  *stream << layout.title;
}

inline ExportedFile constant_file(const std::string& path, const std::string& text) {
  return {.path = path, .head = text};
}

inline ExportedFile yolo_labels(const std::string& path, const std::string& more = "") {
  return {.path = path, .row = "{label} {share} 0.5 0.25 0.5" + more + "\n"};
}

inline ExportedFile voc_xml(const std::string& path) {
  return {
      .path = path,
      .row =
          "<annotation><size><width>40</width><height>20</height></size><object><name>{name}</name><bndbox>"
          "<xmin>{left}</xmin><xmax>{right}</xmax><ymin>5</ymin><ymax>15</ymax></bndbox></object></"
          "annotation>"};
}

inline ExportedFile json_list(const std::string& path, const std::string& row) {
  return {.path = path, .row = row, .head = "[", .separator = ",", .tail = "]"};
}

/// An image's id is its box's left side, and "@" stands where the rows of a second list go.
inline ExportedFile coco_json(const std::string& path, const std::string& name, const std::string& categories,
                              const std::string& more = "") {
  return {.path = path,
          .row = R"({"id": {left}, "file_name": ")" + name + R"(", "width": 40, "height": 20}@)" +
                 R"({"image_id": {left}, "category_id": {id}, "bbox": [{left}, 5, 10, 10])" + more + "}",
          .head = R"({"categories": [)" + categories + R"(], "images": [)",
          .separator = ",",
          .tail = R"(], "annotations": [@]})"};
}

inline std::vector<ExportLayout> export_layouts() {
  const std::string categories = R"({"id": 1, "name": "cat"}, {"id": 2, "name": "dog"})";
  const std::string with_parent = R"({"id": 0, "name": "pets", "supercategory": "none"},
      {"id": 1, "name": "cat", "supercategory": "pets"}, {"id": 2, "name": "dog", "supercategory": "pets"})";
  const std::string names = "cat\ndog\n";
  const std::string create_ml = R"({"image": "{file}", "annotations": [{"label": "{name}",
      "coordinates": {"x": {x}, "y": 10, "width": 10, "height": 10}}]})";
  const std::string cvat_box = R"(width="40" height="20"><box label="{name}" xtl="{left}.00" ytl="5.00"
      xbr="{right}.00" ybr="15.00" z_order="0"></box></image>)";
  const std::string percents =
      R"("x": {percent}, "y": 25, "width": 25, "height": 50, "rectanglelabels": ["{name}"])";
  const std::string original = R"("original_width": 40, "original_height": 20, )";
  const std::string asset = R"({"asset": {"name": "{file}", "size": {"width": 40, "height": 20}, "state": 2},
      "regions": [{"type": "RECTANGLE", "tags": ["{name}"],
                   "boundingBox": {"left": {left}, "top": 5, "width": 10, "height": 10}}]})";
  const std::string labelme = R"({"shapes": [{"label": "{name}", "points": [[{left}, 5], [{right}, 15]],
      "shape_type": "rectangle"}], "imagePath": "{file}", "imageHeight": 20, "imageWidth": 40})";
  return {
      {"roboflow_coco",
       "coco",
       "{valid}/{file}",
       {coco_json("{valid}/_annotations.coco.json", "{file}", with_parent)}},
      {"roboflow_coco_corners",
       "coco",
       "{valid}/{file}",
       {coco_json("{valid}/_annotations.coco.json", "{file}", with_parent,
                  R"(, "segmentation": [[{left}, 5, {right}, 5, {right}, 15, {left}, 15, {left}, 5]])")}},
      {"roboflow_voc", "voc", "{valid}/{file}", {voc_xml("{valid}/{stem}.xml")}},
      {"roboflow_yolo",
       "yolo",
       "{valid}/images/{file}",
       {yolo_labels("{valid}/labels/{stem}.txt"),
        constant_file("data.yaml",
                      "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\nnc: 2\nnames: "
                      "['cat', 'dog']")}},
      {"roboflow_darknet",
       "yolo",
       "{valid}/{file}",
       {yolo_labels("{valid}/{stem}.txt"), constant_file("{valid}/_darknet.labels", names)}},
      {"roboflow_tensorflow",
       "box_list",
       "{valid}/{file}",
       {{"{valid}/_annotations.csv", "{file},40,20,{name},{left},5,{right},15\n",
         "filename,width,height,class,xmin,ymin,xmax,ymax\n\n"}}},
      {"roboflow_retinanet",
       "box_list",
       "{valid}/{file}",
       {{"{valid}/_annotations.csv", "{file},{left},5,{right},15,{name}\n"}}},
      {"roboflow_keras",
       "box_list",
       "{valid}/{file}",
       {{"{valid}/_annotations.txt", "{file} {left},5,{right},15,{label}\n"},
        constant_file("{valid}/_classes.txt", names)}},
      {"roboflow_create_ml",
       "create_ml",
       "{valid}/{file}",
       {json_list("{valid}/_annotations.createml.json", create_ml)}},
      {"cvat_project",
       "cvat",
       "images/{Split}/{file}",
       {{"annotations.xml", R"(<image name="{file}" subset="{Split}" )" + cvat_box,
         "<?xml version='1.0'?>\n<annotations>", "", "</annotations>"}}},
      {"cvat_tasks",
       "cvat",
       "{split}/images/{file}",
       {{"{split}/annotations.xml", R"(<image name="{file}" )" + cvat_box, "<annotations>", "",
         "</annotations>"}}},
      {"cvat_coco",
       "coco",
       "images/{Split}/{file}",
       {coco_json("annotations/instances_{Split}.json", "{file}", categories)}},
      {"cvat_yolo",
       "yolo",
       "obj_{valid}_data/{file}",
       {yolo_labels("obj_{valid}_data/{stem}.txt"),
        {"{valid}.txt", "data/obj_{valid}_data/{file}\n"},
        constant_file("obj.names", names),
        constant_file("obj.data",
                      "classes = 2\ntrain = data/train.txt\nvalid = data/valid.txt\nnames = "
                      "data/obj.names\nbackup = backup/\n")}},
      {"cvat_ultralytics",
       "yolo",
       "images/{Split}/{file}",
       {yolo_labels("labels/{Split}/{stem}.txt"),
        {"{Split}.txt", "data/images/{Split}/{file}\n"},
        constant_file(
            "data.yaml",
            "Train: Train.txt\nValidation: Validation.txt\nnames:\n  0: cat\n  1: dog\npath: .\n")}},
      {"label_studio",
       "label_studio",
       "images/{file}",
       {json_list("project-1.json", R"({"id": {left}, "data": {"image": "/data/upload/1/{upload}.jpg"},
            "annotations": [{"result": [{)" +
                                        original + R"("from_name": "label", "value": {)" + percents +
                                        "}}]}]}")},
       false},
      {"label_studio_min",
       "label_studio",
       "{upload}.jpg",
       {json_list("project-1.json", R"({"image": "/data/upload/1/{upload}.jpg", "id": {left}, "label": [{)" +
                                        original + percents + R"(}], "annotator": 1, "annotation_id": 1})")},
       false},
      {"label_studio_csv",
       "label_studio",
       "images/{file}",
       {{"project-1.csv",
         R"(1,1,{left},/data/upload/1/{upload}.jpg,"[{""x"": {percent}, ""y"": 25, ""width"": 25, ""height"": 50, )"
         R"(""rectanglelabels"": [""{name}""], ""original_width"": 40, ""original_height"": 20}]",1.5)",
         "annotation_id,annotator,id,image,label,lead_time\r\n", "\r\n"}},
       false},
      {"label_studio_coco",
       "coco",
       "images/{file}",
       {coco_json("result.json", "../../media/upload/1/{upload}.jpg", categories)},
       false},
      {"label_studio_yolo",
       "yolo",
       "images/{file}",
       {yolo_labels("labels/{upload}.txt"), constant_file("classes.txt", names),
        constant_file("notes.json",
                      R"({"categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]})")},
       false},
      {"label_studio_voc", "voc", "images/{file}", {voc_xml("Annotations/{upload}.xml")}, false},
      {"label_img_yolo",
       "yolo",
       "{file}",
       {yolo_labels("{stem}.txt"), constant_file("classes.txt", names)},
       false},
      {"label_img_create_ml", "create_ml", "{split}/{file}", {json_list("{split}/{stem}.json", create_ml)}},
      {"labelme", "labelme", "{split}/{file}", {{"{split}/{stem}.json", labelme}}},
      {"labelme_apart", "labelme", "images/{split}/{file}", {{"annotations/{split}/{stem}.json", labelme}}},
      {"vott",
       "vott",
       "vott-json-export/{file}",
       {{"{left}-asset.json", asset},
        {"vott-json-export/test-export.json", R"("{left}": )" + asset, R"({"assets": {)", ",", "}}"}},
       false},
      {"vott_assets", "vott", "{file}", {{"{left}-asset.json", asset}}, false},
      {"vott_csv",
       "box_list",
       "{file}",
       {{"pets-export.csv", "\n\"{file}\",{left},5,{right},15,\"{name}\"",
         R"("image","xmin","ymin","xmax","ymax","label")"}},
       false},
      {"vott_voc",
       "voc",
       "JPEGImages/{file}",
       {voc_xml("Annotations/{stem}.xml"), {"ImageSets/Main/cat_{split}.txt", "{file} -1\r\n"}}},
      {"darknet",
       "yolo",
       "data/obj/{file}",
       {yolo_labels("data/obj/{stem}.txt"),
        {"data/{split}.txt", "data/obj/{file}\n"},
        constant_file("data/obj.names", names),
        constant_file("cfg/obj.data",
                      "classes= 2\ntrain  = data/train.txt\nvalid = data/val.txt\nnames = "
                      "data/obj.names\neval=coco\n")}},
      {"yolo_predictions",
       "yolo",
       "images/{split}/{file}",
       {yolo_labels("labels/{split}/{stem}.txt", " 0.87"), constant_file("classes.txt", names)}},
      {"kaggle_voc", "voc", "images/{split}/{file}", {voc_xml("annotations/{split}/{stem}.xml")}},
      {"kaggle_archives", "voc", "{split}_zip/{split}/{file}", {voc_xml("{split}_zip/{split}/{stem}.xml")}},
      {"kaggle_table",
       "box_list",
       "{split}/{file}",
       {{"{split}.csv", "{stem},40,20,\"[{left}.0, 5.0, 10.0, 10.0]\",{name},farm\n",
         "image_id,width,height,bbox,label,source\n"}}},
      {"kaggle_split_column",
       "box_list",
       "images/{file}",
       {{"boxes.csv", "0,{file},{name},{left},{right},5,15,{valid}\n",
         ",image_names,cell_type,xmin,xmax,ymin,ymax,split\n"}}},
      {"coco_itself",
       "coco",
       "{split}2017/{file}",
       {coco_json("annotations/instances_{split}2017.json", "{file}", categories),
        coco_json("annotations/person_keypoints_{split}2017.json", "{file}", categories)}},
      {"voc_itself",
       "voc",
       "VOC2007/JPEGImages/{file}",
       {voc_xml("VOC2007/Annotations/{stem}.xml"), {"VOC2007/ImageSets/Main/{split}.txt", "{stem}\n"}}}};
}

}  // namespace dtengine::test::exports
