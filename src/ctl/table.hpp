#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Lays text out in columns. All text is made printable here, so no caller can forget to.
namespace pulld::ctl {

struct Screen {
  std::optional<std::size_t> columns;  // Empty for a pipe, where nothing is cut.
  bool colour = false;
};

enum class Tone { plain, faint, good, warning, bad };

struct Cell {
  std::string text;
  Tone tone = Tone::plain;
};

struct Column {
  std::string title;
  std::size_t least_width = 0;  // Keeps a live table from jittering.
  bool shrinks = false;
};

struct Row {
  std::vector<Cell> cells;
  std::vector<Cell> notes;  // Lines of their own, from the second column on.
  bool wrap_notes = false;  // Continue a long note instead of cutting it.
};

using Lines = std::vector<std::string>;

// The terminal cells that printable text takes.
std::size_t display_width(std::string_view text);

// Makes text printable, and cuts its middle out if it is wider than `width`.
std::string fit(std::string_view text, std::optional<std::size_t> width);

std::string render_line(const Cell& cell, const Screen& screen);

// Like render_line, but a long text goes on in further lines.
Lines render_paragraph(const Cell& cell, const Screen& screen);

// No line is wider than the screen. If shrinking is not enough, columns go from the right.
Lines render_table(const std::vector<Column>& columns, const std::vector<Row>& rows,
                   const Screen& screen);

}  // namespace pulld::ctl
