#include "analysis/redaction/pieced_text.h"

#include <map>

#include "analysis/content/holdings.h"
#include "base/overloaded.h"
#include "base/text.h"

namespace backtrail::redaction {

std::vector<PiecedText> PiecedText::all_in(std::vector<Event>& events) {
  constexpr std::array streams{"input", "output", "errors"};
  std::vector<PiecedText> texts;
  std::map<std::pair<std::string_view, uint64_t>, size_t> places;
  for (Event& event : events) {
    const auto add = [&](std::string_view what, uint64_t number, Content& content) {
      const auto [place, is_new] = places.try_emplace({what, number}, texts.size());
      PiecedText& text = is_new ? texts.emplace_back() : texts[place->second];
      if (is_new) text.action_ = event.author.action;
      text.is_traffic_ = event.as<event::Exchanged>() != nullptr;
      text.what_ = what;
      text.contents_.push_back(&content);
    };
    std::visit(Overloaded{
                   [&](event::StreamData& data) {
                     add(streams.at(static_cast<size_t>(data.stream)), event.author.action, data.content);
                   },
                   [&](event::Exchanged& exchanged) { add("traffic", exchanged.connection, exchanged.pieces); },
                   [&](event::Said& said) { add("messages", event.sequence, said.text); },
                   [&](event::Shown& shown) { add("monitor's prompt", event.sequence, shown.input); },
                   [&](event::Judged& judged) {
                     if (judged.reply) add("monitor's reply", event.sequence, *judged.reply);
                   },
                   [](auto&) {},
               },
               event.body);
  }
  return texts;
}

bool PiecedText::read(Store& store) {
  uint64_t size = 0;
  for (const Content* content : contents_) size += content->size;
  pieces_.assign(contents_.size(), {});
  if (size > largest_holding) {
    pieces_.front().push_back({PieceKind::client, "?"});
    if (is_traffic_) pieces_.front().push_back({PieceKind::server, "?"});
    return false;
  }
  for (size_t place = 0; place < contents_.size(); ++place) {
    const std::string bytes = contents_[place]->stored ? store.read_content(*contents_[place]) : "";
    pieces_[place] = is_traffic_ ? parse_pieces(bytes) : std::vector<Piece>{{PieceKind::client, bytes}};
  }
  return true;
}

std::string PiecedText::joined(PieceKind side) const {
  std::string bytes;
  for (const std::vector<Piece>& pieces : pieces_) {
    for (const Piece& piece : pieces) {
      if (piece.kind == side) bytes += piece.bytes;
    }
  }
  return bytes;
}

void PiecedText::replace(PieceKind side, std::string_view bytes) {
  const bool keeps_cuts = bytes.size() == joined(side).size();
  for (std::vector<Piece>& pieces : pieces_) {
    for (Piece& piece : pieces) {
      if (piece.kind == side) piece.bytes = take_front(bytes, keeps_cuts ? piece.bytes.size() : bytes.size());
    }
    if (!keeps_cuts) std::erase(pieces, Piece{side, ""});
  }
}

void PiecedText::write(const std::function<Content(std::string_view)>& put) const {
  for (size_t place = 0; place < contents_.size(); ++place) {
    std::string bytes;
    for (const Piece& piece : pieces_[place]) {
      if (is_traffic_) append_piece(bytes, piece.kind, piece.bytes);
      if (!is_traffic_) bytes += piece.bytes;
    }
    *contents_[place] = put(bytes);
  }
}

}  // namespace backtrail::redaction
