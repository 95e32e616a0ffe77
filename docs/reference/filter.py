"""Doxygen's input filter: prints a header as the API reference should see it.

It keeps every line's number, so that Doxygen's warnings point into the real header.
"""

import re
import sys
from pathlib import Path

# Members that only follow a protocol get these sentences, unless they have a comment of their own.
STANDARD_SENTENCES = {
    r"static constexpr std::string_view name\b": "The name in messages and files.",
    r"static constexpr std::string_view type_name\b": "The name that `to_string` prints.",
    r"static constexpr std::string_view layer_name\b": "The layer's name in errors and summaries.",
    r"static constexpr std::size_t axes\b": "The number of spatial axes.",
    r"static constexpr Gradient gradient\b": "How `Autodiff` differentiates this op.",
    r"static constexpr bool named_by_kind\b": "Graphs and errors call this op by its `kind`.",
    r"static constexpr \S+ index_operand\b": "The position of the operand that holds indices.",
    r"static constexpr std::string_view backward_name\b": "The `name` of this op's `ResampleBackward`.",
    r"detail::Taps taps\(": "For each axis, the input indices and weights that make up each output element.",
    r".* index_range\(": "The values that the index operand may hold, given the first operand.",
    r".* infer\(": "Checks the operands, and returns each result's shape, dtype and device.",
    r".* decompose\(": "The op in simpler ops, for a backend that has no kernel for it.",
    r"\S.* rule\(": "Runs the op, and returns its result with the function that computes its operands' gradients.",
    r"static .* run\(const (op::|detail::|O&)": "This backend's kernel for the op.",
    r"constexpr auto names_of\(": "The enumerators' names, for `to_string` and `parse_enum`.",
    r".*\boperator==\(": "Compares by value.",
    r".*\boperator=\(": "Assigns a copy, or moves.",
    r"(virtual )?~\w+\(": "The destructor.",
    r"(constexpr )?(\w+)\((const \2&|\2&&)( \w+)?\)": "Copies or moves.",
    r"(constexpr )?\w+\(\)( noexcept)? = default;": "The default constructor.",
    r"[^=(]* begin\(\)": "An iterator to the first element.",
    r"[^=(]* end\(\)": "An iterator past the last element.",
    r"using kiln::operator==": "Lets argument-dependent lookup find the `==` of ops and options.",
    r".*\[\[deprecated\b": "Deprecated: kept only so that older code compiles.",
}

# Doxygen never warns of a concept or a friend function without a comment, but it does warn of an unknown command.
UNCHECKED = re.compile(r"concept |friend (?!class|struct)")
COMPLAINT = r"\this_public_name_is_not_documented"

DELETED = re.compile(r".*= delete;")
# Specializations for fmt and std, which the main page describes, and explicit instantiations.
LEFT_OUT = re.compile(
    r"^(template <.*>\n)?struct (fmt::|std::|is_range)[^;{]*(;|\{\};|\{\n(.*\n)*?\};)|^extern template[^;]*;", re.M
)
TEMPLATE_HEAD = re.compile(r"\s*(template <.*>|requires\b.*[^;{}])$")
DETAIL_BASE = re.compile(r"(?:using \w+ = detail::Constructed<|(?:class|struct) \w+ : public )detail::(\w+)")


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("///")


def declaration_start(lines: list[str], index: int) -> int:
    """The first line of the declaration at `index`, which is that of its template head if it has one."""
    while index > 0 and TEMPLATE_HEAD.match(lines[index - 1]):
        index -= 1
    return index


def mark_file_comment(lines: list[str]) -> None:
    """Makes the first `///` block describe the file, if a blank line or a namespace follows it."""
    first = next((i for i, line in enumerate(lines) if is_comment(line)), len(lines))
    after = next((line for line in lines[first:] if not is_comment(line)), None)
    if after is not None and lines[first - 1] == "" and (after == "" or after.startswith("namespace ")):
        lines[first - 1] = r"/// \file"
    else:
        # Doxygen checks a file's global names only if the file is documented.
        lines.append(r"/** \file */")


def public_members(lines: list[str], name: str) -> list[str]:
    """The public fields and functions of the type `name`, each as its declaration and its comment."""
    start = next((i for i, line in enumerate(lines) if re.match(rf"(struct|class) {name}\b.*{{$", line)), None)
    if start is None:
        sys.exit(f"{sys.argv[1]}: detail::{name} must be defined in the header of the public type that inherits it")
    members: list[str] = []
    comment = ""
    is_public = lines[start].startswith("struct")
    for line in lines[start + 1 : lines.index("};", start)]:
        if line in (" public:", " protected:", " private:"):
            is_public = line == " public:"
        elif line.startswith("  ///"):
            comment += line.removeprefix("  ///")
        elif re.match(r"  \w", line) and not TEMPLATE_HEAD.match(line):
            code, _, trailing = line.strip().partition("///<")
            if is_public and not re.match(
                rf"static constexpr|friend |using |struct |class |(explicit )?{name}\(|.*= delete;", code
            ):
                declaration = re.split(r" ?\{|;| =(?![^(]*\) )", code)[0]
                members.append(f"`{declaration}`{comment}{trailing}")
            comment = ""
    return members


def filtered(header: str) -> str:
    source = LEFT_OUT.sub(lambda match: "\n" * match[0].count("\n"), header).splitlines()
    lines = source.copy()
    in_group = False  # between `///@{` and `///@}`, the first comment serves all members
    for index, line in enumerate(source):
        code = line.strip()
        if is_comment(code) and code.endswith(("@{", "@}")):
            in_group = code.endswith("@{")
        if code.startswith(("//", "return ", "{ ")):
            continue
        start = declaration_start(source, index)
        has_comment = is_comment(source[start - 1]) and not source[start - 1].endswith("@}")
        if DELETED.match(code):
            while is_comment(source[start - 1]):
                start -= 1
            lines[start : index + 1] = [""] * (index + 1 - start)
        elif has_comment and (base := DETAIL_BASE.match(code)):
            items = "".join(f"<li>{member}</li>" for member in public_members(source, base[1]))
            lines[start - 1] += f" <p><b>Inherited members</b></p><ul>{items}</ul>"
        elif not (has_comment or in_group) and "///<" not in code and not line.startswith("    "):
            sentence = next((text for pattern, text in STANDARD_SENTENCES.items() if re.match(pattern, code)), None)
            if sentence is None and UNCHECKED.match(code):
                sentence = COMPLAINT
            if sentence is not None:
                lines[start] = f"/** {sentence} */ {lines[start]}"
    mark_file_comment(lines)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.buffer.write(filtered(Path(sys.argv[1]).read_text("utf-8")).encode())
