#include "engine/util/csv.h"

#include <gmock/gmock.h>

namespace dtengine::test {
namespace {

std::string whole_text(CsvTable& table) {
  return csv_header(table.columns()) + table.take_rows(table.columns());
}

TEST(Csv, TextStaysTextAndListsBecomeRowsOrColumns) {
  CsvTable table({"image", "name", "score"});
  table.add(Json::parse(R"({"image": " =1+1", "instances": []})"));
  table.add(Json::parse(
      R"({"image": "a,\"b\"\n", "instances": [{"name": "@x", "box": [-1, 2, 3, 4.5]}, {"name": "-y"}], "logits": [-2]})"));
  EXPECT_EQ(whole_text(table),
            "image,name,score,left,top,right,bottom,logits_0\n"
            "' =1+1,,,,,,,\n"
            "\"a,\"\"b\"\"\\u000a\",'@x,,-1,2,3,4.5,-2\n"
            "\"a,\"\"b\"\"\\u000a\",'-y,,,,,,-2\n");
}

TEST(Csv, HasItsDeclaredColumnsWhenNothingIsFound) {
  CsvTable table({"image", "name", "score"});
  table.add(Json::parse(R"({"image": "a", "classes": [], "logits": [-1]})"));
  EXPECT_EQ(whole_text(table), "image,name,score,logits_0\na,,,-1\n");
}

TEST(Csv, GivesEachRowOnceInTheOrderOfAnotherTablesColumns) {
  CsvTable table;
  table.add(Json::parse(R"({"image": "a", "x": 1})"));
  table.add(Json::parse(R"({"image": "b", "y": 2})"));
  EXPECT_EQ(table.take_rows({"image", "y", "z", "x"}), "a,,,1\nb,2,,\n");
  EXPECT_EQ(table.take_rows(table.columns()), "");
}

}  // namespace
}  // namespace dtengine::test
