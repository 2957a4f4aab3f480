#include <absl/strings/str_replace.h>

#include "tests/plugins/datasets/found_data_fixture.h"

namespace dtengine::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class JoinedData : public FoundData {
 protected:
  JoinedData() {
    for (int i = 0; i < 8; ++i) {
      scratch.write(concat("pets/", i < 4 ? "dog/" : "fish/", i, ".png"), photo(i));
      scratch.write(concat("farm/", i, ".png"), photo(10 + i));
      append("farm/list.csv",
             concat(i, ".png,", i % 2 == 0 ? "cow" : "Dog", ',', i < 6 ? "train" : "val", '\n'));
    }
  }

  static std::string joined(const std::vector<std::string>& parts) {
    std::string text;
    for (const std::string& part : parts) text += concat(text.empty() ? "" : ", ", "{name: ", part, '}');
    return "concat, datasets: [" + text + ']';
  }

  Component<Dataset> component(const std::string& options) const {
    return from_yaml<Component<Dataset>>(
        "{name: " + absl::StrReplaceAll(options, {{"@", scratch.path().native()}}) + '}');
  }
  std::string validation(const std::string& train, const std::string& val) const {
    DataOptions data;
    data.train.dataset = component(train);
    data.val.dataset = component(val);
    return counts_in(SampleSource(data, Split::kValidation));
  }
  std::string own_validation(const std::string& options) const { return validation(options, options); }

  const std::string pets = "image_folder, root: '@/pets'";
  const std::string farm = "image_list, file: '@/farm/list.csv'";
};

TEST_F(JoinedData, ClassesAreMatchedByName) {
  const auto source = open(joined({pets, farm}));
  EXPECT_THAT(source->info().class_names, ElementsAre("cow", "dog", "fish"));
  EXPECT_EQ(counts_in(*source), "14: cow 3, dog 7, fish 4");
  for (int64_t index = 0; index < source->info().size; ++index)
    EXPECT_EQ(source->facts(index).label, source->annotations(index).label);
  EXPECT_THAT(open(joined({pets, farm}) + ", classes: [fish, dog, cow]")->info().class_names,
              ElementsAre("fish", "dog", "cow"));
}

TEST_F(JoinedData, OnlyPartsWithAValidationSplitOfTheirOwnAreValidatedOn) {
  EXPECT_FALSE(open(joined({pets}))->info().has_validation_split);
  EXPECT_TRUE(open(joined({pets, farm}))->info().has_validation_split);
  EXPECT_EQ(own_validation(joined({pets, farm})), "2: Dog 1, cow 1");
  EXPECT_EQ(counts_in(*open(joined({pets, farm}) + ", split: val")), "2: Dog 1, cow 1");
  const std::string divided = joined({pets + ", val_share: 0.25", farm});
  EXPECT_EQ(counts_in(*open(divided)), "12: cow 3, dog 6, fish 3");
  EXPECT_EQ(own_validation(divided), "4: cow 1, dog 2, fish 1");
  // Listed under data.val alone, a part without splits is validation data as a whole.
  EXPECT_EQ(validation(farm, joined({pets, farm})), "10: cow 1, dog 5, fish 4");
}

TEST_F(JoinedData, OneClassForEachImageJoinsMultiLabelData) {
  scratch.write("farm/tags.csv", "image,cow,dog\n0.png,1,1\n1.png,0,0\n");
  const std::string tags = "image_list, file: '@/farm/tags.csv'";
  for (const std::string& options : {joined({pets, tags}), joined({tags, pets})}) {
    const auto source = open(options);
    EXPECT_FALSE(source->info().has_labels);
    EXPECT_EQ(counts_in(*source), "10: cow 1, dog 5, fish 4");
  }
}

TEST_F(JoinedData, ClassMapsAndObjectsAreRenumbered) {
  Image mask({8, 8}, 1, {});
  mask.fill({0, 0, {2, 8}}, {1, 1, 1});
  scratch.write("masks/0.png", png_file(mask));
  const std::string masks = "mask_folder, images: '@/farm', masks: '@/masks', unannotated: skip, classes: ";
  EXPECT_EQ(counts_in(*open(joined({masks + "[soil, crop]", masks + "[weed, soil]"}))),
            "2: crop 16, soil 64, weed 48");

  scratch.write("farm/boxes.csv", "image,class,xmin,ymin,xmax,ymax\n1.png,cow,1,1,5,5\n");
  const auto objects =
      open(joined({masks + "[weed], instances: true", "box_list, annotations: '@/farm/boxes.csv'"}));
  EXPECT_EQ(counts_in(*objects), "2: cow 1, weed 1");
  EXPECT_FALSE(objects->info().has_masks);
  EXPECT_THAT(refusal([&] { open(joined({pets, masks + "[soil, crop]"})); }),
              HasSubstr("datasets.0 has classes for each image, but datasets.1 has a class for each pixel"));
}

TEST_F(JoinedData, NumberedClassesNeedNamesAndGreyImagesBecomeColour) {
  scratch.write("images.idx", idx_file({2, 1, 1}, "ab"));
  scratch.write("labels.idx", idx_file({2}, std::string{0, 1}));
  const std::string digits = "idx, images: '@/images.idx', labels: '@/labels.idx'";
  EXPECT_THAT(refusal([&] { open(joined({pets, digits})); }),
              HasSubstr("the classes of datasets.1 have only numbers"));
  const auto source = open(joined({digits + ", classes: [fish, dog]", pets}));
  EXPECT_EQ(counts_in(*source), "10: dog 5, fish 5");
  EXPECT_THAT(source->load(1, Rng(0)).image.bytes(), ElementsAre('b', 'b', 'b'));
}

TEST_F(JoinedData, APartsGroupsServeADivisionOfTheWhole) {
  scratch.write("farm/herds.csv", "image,label,herd\n0.png,cow,a\n1.png,cow,a\n2.png,cow,b\n3.png,cow,b\n");
  const std::string options = joined({pets, "image_list, file: '@/farm/herds.csv', group_column: herd"});
  EXPECT_TRUE(open(options)->info().unused_options.contains("datasets.1.group_column"));
  EXPECT_THAT(open(options + ", val_share: 0.25")->info().unused_options, testing::IsEmpty());
  EXPECT_EQ(own_validation(options + ", val_share: 0.25"), "4: cow 2, dog 1, fish 1");
}

TEST_F(JoinedData, OutlinesJoinClassMapsForEitherTask) {
  Image mask({8, 8}, 1, {});
  mask.fill({0, 0, {2, 8}}, {1, 1, 1});
  mask.fill({7, 0, {1, 8}}, {255, 255, 255});
  scratch.write("masks/0.png", png_file(mask));
  scratch.write("drawn/a.png", photo(1));
  scratch.write("drawn/a.json",
                R"({"shapes": [{"label": "weed", "points": [[0, 0], [4, 0], [4, 1], [0, 1]]}]})");
  const auto source = open(joined(
      {"mask_folder, images: '@/farm', masks: '@/masks', unannotated: skip, classes: [_background_, crop]",
       "labelme, root: '@/drawn'"}));
  EXPECT_EQ(counts_in(*source), "2: crop 1, weed 1");
  source->convert(AnnotationForm::kPixelClasses,
                  usual_background_class(*source, AnnotationForm::kPixelClasses));
  EXPECT_EQ(counts_in(*source), "2: background 100, crop 16, weed 4");
}

}  // namespace
}  // namespace dtengine::test
