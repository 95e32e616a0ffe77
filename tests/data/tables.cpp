#include <fmt/ranges.h>

#include "kiln/data/vision.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

/// A header, and `row(i)` for 60 rows.
std::string table_of(std::string header, const std::function<std::string(int)>& row) {
  if (!header.empty()) header += "\n";
  for (int i = 0; i < 60; ++i) header += row(i) + "\n";
  return header;
}

std::string tree(int i) { return std::array{"ash", "elm", "oak"}.at(i % 3); }
double girth(int i) { return 0.25 + (i * 7 % 23) / 2.0; }
int mass(int i) { return 1000 + i * 37 % 53; }

struct Opened {
  explicit Opened(const std::string& content, data::OpenOptions options = {}) {
    options.on_warning = [this](const std::string& message) { warnings += message + "\n"; };
    splits = data::open_splits(scratch.write("table.csv", content), options);
  }

  const data::TableEncoding& encoding() const { return splits.preprocessing.table.value(); }
  std::string target() const { return encoding().target.value().name; }
  Names features() const {
    Names names;
    for (const data::ColumnEncoding& feature : encoding().features) names.push_back(feature.name);
    return names;
  }
  TensorData input_of(const std::string& content) {
    const auto on_warning = [this](const std::string& message) { warnings += message + "\n"; };
    return data::open_inputs({scratch.write("new.csv", content)},
                             {.preprocessing = splits.preprocessing, .on_warning = on_warning})
        ->get(0, {});
  }

  Scratch scratch;
  std::string warnings;
  data::Splits splits;
};

std::string with_comma(double number) {
  std::string text = fmt::format("{}", number);
  std::ranges::replace(text, '.', ',');
  return text;
}

}  // namespace

TEST_CASE("a table gives the same examples however it was saved", "[tables]") {
  const auto plain = [](int i) { return fmt::format("{},{},{}", girth(i), mass(i), tree(i)); };
  const Opened clean(table_of("girth,mass,tree", plain));
  CHECK(clean.warnings.empty());
  CHECK(clean.splits.classes == Names{"ash", "elm", "oak"});
  for (const std::string& content : {
           table_of("", plain),
           table_of("Trees, 2024\n\ngirth,mass,tree", plain) + "Source: the survey\n",
           table_of(",2024,\n'girth','mass','tree'\nm,kg,-", plain) + "345,61000,Total\nSource: Ash, Elm\n",
           table_of("@relation trees\n@attribute tree {ash,elm,oak}\n@data", plain),
           table_of("girth;mass;tree",
                    [](int i) { return fmt::format("{};1.{:03};{}", with_comma(girth(i)), mass(i) - 1000, tree(i)); }),
           table_of("girth\tmass\ttree",
                    [](int i) { return fmt::format("{} m\t1,{:03}\t{}", girth(i), mass(i) - 1000, tree(i)); }),
           table_of("# girth,mass,tree", plain),
           table_of("girth,mass,tree,", plain),
           table_of("400,410,tree", plain),
           table_of("girth,mass,tree", [&](int i) { return (i == 30 ? "girth,mass,tree\n" : "") + plain(i) + ",,\r"; }),
           table_of("sep=;\ngirth;mass;tree",
                    [](int i) { return fmt::format("{};{};{}", with_comma(girth(i)), mass(i), tree(i)); }),
           table_of("girth,mass,tree",
                    [](int i) { return fmt::format("\"{}\",{},{}", with_comma(girth(i)), mass(i), tree(i)); }),
           table_of("girth,mass,tree",
                    [](int i) { return fmt::format("{}%,\"$1,{:03}\",{}", girth(i), mass(i) - 1000, tree(i)); }),
           table_of("", [](int i) { return fmt::format("  {:.6e} \t{} {} ", girth(i), mass(i), tree(i)); }),
           table_of(R"("girth","mass","tree")", [&](int i) { return fmt::format("\"{}\",{}", i + 1, plain(i)); }),
           table_of(",girth,mass,tree", [&](int i) { return fmt::format("{},{}", 2 * i, plain(i)); }),
           table_of("TreeId,girth,mass,tree", [&](int i) { return fmt::format("{},{}", 900 - i, plain(i)); }),
           table_of("Serial,girth,mass,tree", [&](int i) { return fmt::format("{},{}", 1001 + i * i, plain(i)); }),
           table_of("girth,mass,tree,,,,,", [&](int i) { return plain(i) + ",,,,,"; }),
           table_of("Trees,,\n,,\ngirth,mass,tree", plain) + ",,\nSource: the survey,,\n",
           table_of("girth,mass,tree\r\r", [&](int i) { return plain(i) + "\r\r"; }),
           table_of("name|girth|mass|tree",
                    [](int i) { return fmt::format("tree {}|{}|{}|{}", i, girth(i), mass(i), tree(i)); }),
       }) {
    INFO(content.substr(0, 120));
    const Opened other(content);
    CHECK(other.splits.classes == clean.splits.classes);
    CHECK(other.splits.train.fingerprint() == clean.splits.train.fingerprint());
  }
}

TEST_CASE("the target is the one that is named, or the only possible one", "[tables]") {
  const auto row = [](int i) { return fmt::format("{},{},{},{}", i % 2, tree(i), girth(i), i % 4); };
  CHECK(Opened(table_of("a,LABEL,class,d", row)).target() == "LABEL");
  CHECK(Opened(table_of("a,Target,c,d", row)).target() == "Target");
  CHECK(Opened(table_of("a,b,c,Class", row)).target() == "Class");
  CHECK_THROWS_WITH(Opened(table_of("a,class,c,d", row)), says("'a', 'class', 'd'") && says("`label_column`"));
  CHECK_THROWS_WITH(Opened(table_of("label,target,c,d", row)), says("'label', 'target'"));
  for (const std::string choice : {"b", "B", "2"}) {
    const Opened chosen(table_of("a,b,c,d", row), {.label_column = choice, .ignored_columns = {"4"}});
    CHECK(chosen.features() == Names{"a", "c"});
    CHECK(chosen.warnings.empty());
  }
  CHECK_THROWS_WITH(Opened(table_of("a,b,c,d", row), {.label_column = "e"}), says("no column 'e'"));
  const std::string middle =
      table_of("a,b,c", [](int i) { return fmt::format("{},{},{}", girth(i), tree(i), mass(i)); });
  CHECK(Opened(middle).target() == "b");
  CHECK_THROWS_WITH(Opened(middle, {.task = data::Task::regression}), says("`label_column`"));
}

TEST_CASE("the classes are those of the data, and doubtful ones are named", "[tables]") {
  const auto labelled = [](const std::function<std::string(int)>& label) {
    return table_of("label,x", [&](int i) { return fmt::format("{},{}", label(i), girth(i)); });
  };
  CHECK(Opened(labelled([](int i) { return std::array{"404", "200.0", "200"}.at(i % 3); })).splits.classes ==
        Names{"200", "404"});
  CHECK(Opened(labelled([](int i) { return std::array{"+1", "-1", "-10"}.at(i % 3); })).splits.classes ==
        Names{"-10", "-1", "1"});
  for (const auto& [odd, words] : {std::pair("fir", "a row or two: 'fir'"),
                                   {"Total", "line 61 says 'Total'"},
                                   {"NA", "line 61, 'label': it is missing ('NA')"},
                                   {"OAK", "form: 'OAK', 'oak'"},
                                   {"\uFF4Fak", "form: 'oak', '\uFF4Fak'"}})
    CHECK_THAT(Opened(labelled([&](int i) { return i == 59 ? odd : tree(i); })).warnings, says(words));
  CHECK_THROWS_WITH(Opened(labelled([](int i) { return i == 59 ? "one" : std::to_string(i % 2); })),
                    says("line 61") && says("'one'"));
  CHECK_THROWS_WITH(Opened(labelled([](int i) { return fmt::format("{}", i + 0.5); })), says("regression"));
}

TEST_CASE("ids are no features unless they are kept, and free text stops the training", "[tables]") {
  const std::string years =
      table_of("label,year,x", [](int i) { return fmt::format("{},{},{}", tree(i), 1950 + i, girth(i)); });
  CHECK(Opened(years).features() == Names{"x"});
  CHECK(Opened(years, {.kept_columns = {"year"}}).features() == Names{"year", "x"});
  const std::string notes = table_of(
      "label,note,x", [](int i) { return fmt::format("{},it stood by the gate of farm {},{}", tree(i), i, girth(i)); });
  CHECK_THROWS_WITH(Opened(notes), says("free text in 'note'") && says("`ignored_columns`"));
  CHECK(Opened(notes, {.ignored_columns = {"note"}}).features() == Names{"x"});
}

TEST_CASE("a column that was constant in training has no effect", "[tables]") {
  Opened opened(
      table_of("label,limit,site,x", [](int i) { return fmt::format("{},5000,north,{}", tree(i), girth(i)); }));
  CHECK(opened.input_of("limit,site,x\n9000,south,1") == opened.input_of("limit,site,x\n5000,north,1"));
}

TEST_CASE("every row of data is kept, in order", "[tables]") {
  const auto lines_of = [](const std::string& content) { return data::parse_table(content, "t").lines; };
  CHECK(lines_of("a,b\n1,2\n,\n\n3,4\n,\n") == Ints{2, 3, 5});
  CHECK(lines_of("a\tnote\tb\n1\t\"x\t2\n3\t12\"\t4\n5\t\"two\nlines\"\t6\n") == Ints{2, 3, 4});
  CHECK(lines_of("1,,,\n2,3,4,5\n6,1,2,3\n9,4,4,1\n") == Ints{1, 2, 3, 4});
  CHECK(lines_of("kind,n\nTotal,1\nPartial,2\nTotal,3\n") == Ints{2, 3, 4});
  CHECK(lines_of("ham\t\"Hi\nspam\tbye\"\nham\tyes\nspam\tno\nham\tso\nspam\tgo\n").size() == 6);
  CHECK(lines_of("label,1.5\nother,2.5\nlabel,3.5\nlabel,0.5\n").size() == 4);
  CHECK_THROWS_WITH(lines_of("2019,2020,2021\n2300,1900,2100\n1800,2400,2000\n"), says("`header`"));
}

TEST_CASE("dates and times are numbers, in their usual spellings", "[tables]") {
  const auto days_in = [](const std::string& cells, const data::TableOptions& options = {}) {
    const data::Column column = data::parse_table("label;day\na;" + cells, "t", options).columns.at(1);
    detail::require(column.doubt.empty(), "{}", column.doubt);
    return column.numbers[0];
  };
  for (const char* noon : {"1970-02-13T12:00:00Z", "1970/2/13 12:00", "13/02/1970 12:00:00.000", "2/13/70 12:00 PM",
                           "13.02.1970 12:00", "13-Feb-70 12:00", "February 13, 1970 14:00 +02:00"}) {
    CAPTURE(noon);
    CHECK(days_in(noon) == 43.5);
  }
  CHECK(days_in("6:00") == 0.25);
  CHECK(days_in("01/02/1970\nb;13/02/1970") == 31);
  CHECK(days_in("01/02/1970", {.date_order = data::DateOrder::month_first}) == 1);
  CHECK_THROWS_WITH(days_in("01/02/1970"), says("cannot be told apart") && says("`date_order`"));

  Opened opened(table_of("label,day", [](int i) { return fmt::format("{},{}/3/2021", tree(i), 1 + i % 28); }));
  CHECK(opened.input_of("day\n1/2/2021") == opened.input_of("day\n2021-02-01"));
  CHECK_THROWS_WITH(opened.input_of("day\n44228"), says("unit"));
}

TEST_CASE("features are standardised by the training rows, and found by name later", "[tables]") {
  Opened opened(table_of("label,rating,soil,holes", [](int i) {
    return fmt::format("{},{},{},{}", tree(i), 1 + i % 5, i % 2 == 0 ? "sand" : "clay",
                       i % 7 == 0 ? "NA" : std::to_string(mass(i)));
  }));
  double sum = 0;
  double squares = 0;
  for (std::int64_t i = 0; i < opened.splits.train.size(); ++i) {
    const double rating = opened.splits.train.get(i).input.to_vector<float>()[0];
    sum += rating;
    squares += rating * rating;
  }
  CHECK(sum == Approx(0).margin(1e-4));
  CHECK(squares == Approx(54));

  const data::ColumnEncoding& rating = opened.encoding().features[0];
  const Floats expected{static_cast<float>((4 - rating.mean) / rating.deviation), 0, 1, 0, 1};
  for (const char* content : {"holes,note,Soil,rating\n,x,sand,4", "oak,4,sand,?", "4,sand,NA"})
    CHECK(opened.input_of(content).to_vector<float>() == expected);
  CHECK(opened.warnings.empty());
  CHECK(opened.input_of("rating,soil,holes\n4,peat,").to_vector<float>() == Floats{expected[0], 0, 0, 0, 1});
  CHECK_THAT(opened.warnings, says("'peat' is not among"));
  CHECK_THROWS_WITH(opened.input_of("rating,holes\n4,1"), says("no column 'soil'"));
  CHECK_THROWS_WITH(opened.input_of("rating,soil,holes\nfour,sand,1"), says("'four' is not a finite number"));
  CHECK(from_json<data::Preprocessing>(Json::parse(to_json(opened.splits.preprocessing).dump())) ==
        opened.splits.preprocessing);
}

TEST_CASE("pixels are divided by 255, and a regression's target is standardised", "[tables]") {
  const auto pixels = [](int i) { return fmt::format("{},{}", i % 3, fmt::join(std::vector(16, i % 2 * 204), ",")); };
  CHECK(Opened(table_of("", pixels)).splits.train.samples().get(1, {}) == TensorData::full({1, 4, 4}, 0.8, DType::f32));
  CHECK_THROWS_WITH(Opened(table_of("", [&](int i) { return pixels(i) + (i == 9 ? "x" : ""); })),
                    says("line 10") && says("'204x'"));

  const Opened opened(table_of("girth,mass", [](int i) { return fmt::format("{},{}", girth(i), mass(i)); }),
                      {.label_column = "mass", .task = data::Task::regression});
  CHECK(opened.splits.outputs() == 1);
  const int row = std::stoi(opened.splits.test.name(0).substr(5)) - 2;
  CHECK(opened.splits.preprocessing.regression_target()->restored(opened.splits.test.get(0).target.item<float>()) ==
        Approx(mass(row)));
}

TEST_CASE("a mark before three digits is told by the file, the user or the training data", "[tables]") {
  for (const char mark : {',', '.'}) {
    const std::string prices = table_of("label;price", [&](int i) {
      return fmt::format("{};{}{:03}", tree(i), i % 2 == 0 ? "" : fmt::format("2{}", mark), 500 + i);
    });
    CHECK_THROWS_WITH(Opened(prices), says("thousands or a fraction") && says("`decimal_mark`"));
    Opened opened(prices, {.decimal_mark = mark == ',' ? data::DecimalMark::point : data::DecimalMark::comma});
    CHECK(opened.encoding().features[0].mean == Approx(1530).margin(100));
    CHECK(opened.input_of(fmt::format("note;price\nx;1{}200", mark)) == opened.input_of("price\n1200"));
  }
  Opened lengths(table_of("label,length", [](int i) { return fmt::format("{},{} mm", tree(i), mass(i)); }));
  CHECK_THROWS_WITH(lengths.input_of("length\n100 cm"), says("'cm'") && says("'mm'"));
  const Opened views(
      table_of("label,views", [](int i) { return fmt::format("{},{}{}", tree(i), i / 4, i % 2 == 0 ? "k" : ""); }));
  CHECK(views.encoding().features[0].categories.size() == 30);
  const Opened lenses(
      table_of("age,lens", [](int i) { return fmt::format("{},{}", girth(i), i % 5 == 0 ? "soft" : "none"); }));
  CHECK(lenses.splits.classes == Names{"none", "soft"});
}

TEST_CASE("a damaged or ambiguous table is refused by line", "[tables]") {
  const auto with = [](const std::string& odd_row) {
    return table_of("label;a;b", [&](int i) {
      return i == 7 ? odd_row : fmt::format("{};{};{}", tree(i), with_comma(girth(i)), mass(i));
    });
  };
  CHECK_THROWS_WITH(Opened(with("oak;1")), says("line 9 has 2 fields"));
  CHECK_THROWS_WITH(Opened(with("oak")), says("line 9 has 1 fields"));
  CHECK_THROWS_WITH(Opened(with("oak;1.5;1")), says("line 9 has a point"));
  CHECK_THROWS_WITH(Opened(with("oak;1;inf")), says("line 9, 'b'") && says("finite"));
  CHECK_THROWS_WITH(Opened(with("\"oak;1;2")), says("line 9: a quote is never closed"));
  CHECK_THROWS_WITH(Opened(with("oak;1;<5")), says("line 9, 'b': '<5' is not a finite number"));
  CHECK_THROWS_WITH(
      Opened(
          table_of("label,x",
                   [](int i) { return fmt::format("{},{}", tree(i), i % 5 == 0 ? "<0.5" : std::to_string(mass(i))); })),
      says("'<0.5'"));
  CHECK_THROWS_WITH(Opened("tree,girth\n"), says("no rows"));
}

}  // namespace kiln::test
