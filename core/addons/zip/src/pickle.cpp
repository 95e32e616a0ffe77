#include "pickle.hpp"

#include <charconv>
#include <map>

#include "kiln/io/bytes.hpp"

namespace kiln::detail {
namespace {

/// The names are those of Python's `pickletools`.
enum class Opcode : std::uint8_t {
  mark = '(',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  dup = '2',
  binfloat = 'G',
  text_int = 'I',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  binbytes = 'B',
  short_binbytes = 'C',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_tuple = ')',
  empty_list = ']',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8A,
  long4 = 0x8B,
  short_binunicode = 0x8C,
  binunicode8 = 0x8D,
  binbytes8 = 0x8E,
  empty_set = 0x8F,
  additems = 0x90,
  frozenset = 0x91,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
};

constexpr std::size_t longest_global_name = 256;

/// Reads in order through a buffer, since a pickle's length is not known beforehand.
class PickleInput {
 public:
  PickleInput(const io::ByteSource& source, std::uint64_t offset) : source_(source), start_(offset), next_(offset) {}

  std::uint64_t position() const { return next_; }

  void skip(std::uint64_t count) {
    require(next_ <= source_.size() && count <= source_.size() - next_, "the file is cut short within its pickle");
    next_ += count;
    require(next_ - start_ <= Pickle::most_bytes, "the pickle is longer than the limit of {} bytes",
            Pickle::most_bytes);
  }

  /// The result is valid until the next call.
  std::string_view bytes(std::uint64_t count) {
    constexpr std::uint64_t buffer_size = 1 << 16;
    const std::uint64_t first = next_;
    skip(count);
    if (buffer_.empty() || next_ > buffer_start_ + buffer_.size()) {
      buffer_ = source_.read_text(first, std::min(std::max(count, buffer_size), source_.size() - first));
      buffer_start_ = first;
    }
    return std::string_view(buffer_).substr(first - buffer_start_, count);
  }

  std::uint64_t number(std::size_t size) { return little_endian(bytes(size)); }

  std::string line() {
    std::string letters;
    for (char letter = bytes(1)[0]; letter != '\n'; letter = bytes(1)[0]) {
      require(letters.size() < longest_global_name, "the pickle is damaged: a line does not end");
      letters += letter;
    }
    return letters;
  }

 private:
  const io::ByteSource& source_;
  std::uint64_t start_;
  std::uint64_t next_;
  std::string buffer_;
  std::uint64_t buffer_start_ = 0;
};

class Unpickler {
 public:
  Unpickler(PickleInput& input, std::deque<PickleObject>& objects, const Pickle::GlobalCheck& check)
      : input_(input), objects_(objects), check_(check) {}

  const PickleObject* run() {
    for (std::size_t count = 0; count < Pickle::most_instructions; ++count) {
      const auto opcode = static_cast<Opcode>(input_.number(1));
      require(count > 0 || opcode == Opcode::proto, "the pickle is damaged, or its protocol is older than 2");
      if (opcode == Opcode::stop) return pop();
      execute(opcode);
    }
    fail("the pickle has more than the limit of {} instructions", Pickle::most_instructions);
  }

 private:
  using Kind = PickleObject::Kind;
  using Objects = std::vector<PickleObject*>;

  void execute(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto: return check_protocol(input_.number(1));
      case Opcode::frame: return input_.skip(8);
      case Opcode::mark: return mark();
      case Opcode::pop: return discard(pop_count(1));
      case Opcode::pop_mark: return discard(pop_to_mark());
      case Opcode::dup: return stack_.push_back(top());

      case Opcode::none: return push({.kind = Kind::none});
      case Opcode::newfalse: return push_integer(0);
      case Opcode::newtrue: return push_integer(1);
      case Opcode::binint1: return push_integer(static_cast<std::int64_t>(input_.number(1)));
      case Opcode::binint2: return push_integer(static_cast<std::int64_t>(input_.number(2)));
      case Opcode::binint: return push_signed(4);
      case Opcode::long1: return push_signed(input_.number(1));
      case Opcode::long4: return push_signed(input_.number(4));
      case Opcode::text_int: return push_decimal(input_.line());
      case Opcode::short_binstring:
      case Opcode::short_binunicode: return push_string(input_.number(1));
      case Opcode::binstring:
      case Opcode::binunicode: return push_string(input_.number(4));
      case Opcode::binunicode8: return push_string(input_.number(8));
      case Opcode::binfloat: return push_other(8);
      case Opcode::short_binbytes: return push_other(input_.number(1));
      case Opcode::binbytes: return push_other(input_.number(4));
      case Opcode::binbytes8:
      case Opcode::bytearray8: return push_other(input_.number(8));

      case Opcode::empty_tuple: return push({.kind = Kind::tuple});
      case Opcode::empty_list: return push({.kind = Kind::list});
      case Opcode::empty_dict: return push({.kind = Kind::dict});
      case Opcode::empty_set: return push({.kind = Kind::other});
      case Opcode::tuple1: return push_container(Kind::tuple, pop_count(1));
      case Opcode::tuple2: return push_container(Kind::tuple, pop_count(2));
      case Opcode::tuple3: return push_container(Kind::tuple, pop_count(3));
      case Opcode::tuple: return push_container(Kind::tuple, pop_to_mark());
      case Opcode::frozenset: return push_container(Kind::other, pop_to_mark());
      case Opcode::append: return extend(Kind::list, pop_count(1));
      case Opcode::appends: return extend(Kind::list, pop_to_mark());
      case Opcode::additems: return extend(Kind::other, pop_to_mark());
      case Opcode::setitem: return set_items(pop_count(2));
      case Opcode::setitems: return set_items(pop_to_mark());

      case Opcode::binput: return remember(input_.number(1));
      case Opcode::long_binput: return remember(input_.number(4));
      case Opcode::memoize: return remember(memo_.size());
      case Opcode::binget: return recall(input_.number(1));
      case Opcode::long_binget: return recall(input_.number(4));

      case Opcode::global: return read_global();
      case Opcode::stack_global: return pop_global();
      case Opcode::reduce:
      case Opcode::newobj: return record_call();
      case Opcode::build: return record_state();
      case Opcode::binpersid: return push({.kind = Kind::persistent_id, .arguments = pop()});
      default: fail("the pickle is damaged, or its instruction {:#04x} is not supported", static_cast<int>(opcode));
    }
  }

  static void expect(bool holds, std::string_view otherwise) { require(holds, "the pickle is damaged: {}", otherwise); }

  static void check_protocol(std::uint64_t protocol) {
    require(protocol >= 2 && protocol <= 5, "the pickle has protocol {}, but 2 to 5 are supported", protocol);
  }

  static void check_depth(std::int64_t depth) {
    require(depth <= Pickle::most_depth, "the pickle nests deeper than the limit of {}", Pickle::most_depth);
  }

  static void nest(PickleObject& outer, const PickleObject& inner) {
    outer.depth = std::max(outer.depth, inner.depth + 1);
    check_depth(outer.depth);
  }

  static void discard(const Objects&) {}

  void mark() {
    marks_.push_back(stack_.size());
    check_depth(std::ssize(marks_));
  }

  void require_operands(std::size_t count) const {
    expect(stack_.size() - (marks_.empty() ? 0 : marks_.back()) >= count, "an instruction lacks its operands");
  }

  PickleObject* top() const {
    require_operands(1);
    return stack_.back();
  }

  PickleObject* pop() { return pop_count(1)[0]; }

  Objects pop_count(std::size_t count) {
    require_operands(count);
    Objects popped(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  Objects pop_to_mark() {
    expect(!marks_.empty(), "a container ends that never began");
    Objects popped = pop_count(stack_.size() - marks_.back());
    marks_.pop_back();
    return popped;
  }

  void push(PickleObject object) {
    require(objects_.size() < Pickle::most_objects, "the pickle has more than the limit of {} objects",
            Pickle::most_objects);
    if (object.arguments != nullptr) nest(object, *object.arguments);
    stack_.push_back(&objects_.emplace_back(std::move(object)));
  }

  void push_integer(std::int64_t value) { push({.kind = Kind::integer, .integer = value}); }
  void push_string(std::uint64_t size) { push({.kind = Kind::string, .text = std::string(input_.bytes(size))}); }

  void push_other(std::uint64_t size) {
    input_.skip(size);
    push({.kind = Kind::other});
  }

  void push_signed(std::uint64_t size) {
    if (size > 8) return push_other(size);
    const std::uint64_t unused_bits = (64 - 8 * size) % 64;
    push_integer(static_cast<std::int64_t>(input_.number(size) << unused_bits) >> unused_bits);
  }

  /// Python 2 wrote integers of more than 32 bits in this way.
  void push_decimal(const std::string& digits) {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    expect(error == std::errc() && end == digits.data() + digits.size(), "an integer is malformed");
    push_integer(value);
  }

  void push_container(Kind kind, const Objects& items) {
    push({.kind = kind});
    extend(kind, items);
  }

  void extend(Kind kind, const Objects& items) {
    PickleObject& container = *top();
    expect(container.kind == kind, "items are added to an object that takes none");
    for (const PickleObject* item : items) {
      nest(container, *item);
      container.items.push_back(item);
    }
  }

  void set_items(const Objects& items) {
    expect(items.size() % 2 == 0, "a key has no value");
    extend(top()->kind == Kind::call ? Kind::call : Kind::dict, items);
  }

  void remember(std::uint64_t index) {
    expect(memo_.size() <= objects_.size(), "it remembers more objects than it has");
    memo_[index] = top();
  }

  void recall(std::uint64_t index) {
    const auto found = memo_.find(index);
    expect(found != memo_.end(), "it refers to an object that it does not have");
    stack_.push_back(found->second);
  }

  void push_global(std::string_view module, std::string_view name) {
    std::string full = text("{}.{}", module.substr(0, longest_global_name), name.substr(0, longest_global_name));
    check_(full);
    push({.kind = Kind::global, .text = std::move(full)});
  }

  void read_global() {
    const std::string module = input_.line();
    push_global(module, input_.line());
  }

  void pop_global() {
    const Objects names = pop_count(2);
    expect(names[0]->kind == Kind::string && names[1]->kind == Kind::string, "a global's name is not a string");
    push_global(names[0]->text, names[1]->text);
  }

  void record_call() {
    const Objects operands = pop_count(2);
    expect(operands[0]->kind == Kind::global && operands[1]->kind == Kind::tuple, "a call is malformed");
    push({.kind = Kind::call, .text = operands[0]->text, .arguments = operands[1]});
  }

  void record_state() {
    pop();
    expect(top()->kind == Kind::call, "state is given to an object that takes none");
    top()->has_state = true;
  }

  PickleInput& input_;
  std::deque<PickleObject>& objects_;
  const Pickle::GlobalCheck& check_;
  Objects stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, PickleObject*> memo_;
};

}  // namespace

Pickle::Pickle(const io::ByteSource& source, std::uint64_t offset, const GlobalCheck& check) {
  PickleInput input(source, offset);
  root_ = Unpickler(input, objects_, check).run();
  end_ = input.position();
}

}  // namespace kiln::detail
