#include "recorder/gates/inspection.h"

#include "base/text.h"

namespace backtrail::recorder::gates {

using policy::Answer;

Inspection::Inspection(Customs& customs, Crossing crossing)
    : customs_(customs),
      crossing_(std::move(crossing)),
      screen_(customs.reads_streams() ? screens::make_screen() : screens::make_open_screen()) {}

void Inspection::hear_client(std::string_view bytes) {
  if (!refusal_) bytes_ += bytes;
}

std::string Inspection::release(Author author) {
  std::string released;
  while (!refusal_ && (step_ || (step_ = next_step(author)))) {
    const Answer answer = take(*step_, released);
    if (answer.kind == Answer::Kind::wait) return released;
    if (answer.kind == Answer::Kind::refuse) refusal_ = screen_->refusal(printable(answer.reason));
    if (step_->successor) screen_ = std::move(step_->successor);
    step_.reset();
  }
  const size_t spent = std::min(screened_, released_);
  bytes_.erase(0, spent);
  screened_ -= spent;
  released_ -= spent;
  return released;
}

std::optional<Inspection::Step> Inspection::next_step(Author author) {
  crossing_.client.author = author;
  std::optional<screens::Passage> passage;
  if (std::exchange(is_blind_, false)) {
    passage = screen_->give_up();
  } else if (screened_ < bytes_.size()) {
    passage = screen_->next(std::string_view(bytes_).substr(screened_));
  }
  if (passage) {
    screened_ += passage->size;
    // The new screen is the one that can word a refusal.
    const bool is_handover = passage->size == 0 && passage->claims.empty();
    return Step{is_handover ? Clearance() : customs_.for_passage(crossing_, passage->claims), screened_,
                std::move(passage->successor)};
  }
  const size_t end = screen_->holds_back() ? released_ : bytes_.size();
  if (!std::exchange(has_news_, false) && end == released_) return std::nullopt;
  return Step{customs_.for_passage(crossing_, {}), end};
}

Answer Inspection::take(Step& step, std::string& released) {
  constexpr size_t largest_piece = 16 << 10;
  Answer answer = clear(step.clearance);
  while (answer.kind == Answer::Kind::allow && released_ < step.end) {
    const size_t size = std::min(step.end - released_, largest_piece);
    answer = customs_.ask_to_send(crossing_, size);
    if (answer.kind != Answer::Kind::allow) break;
    released.append(bytes_, released_, size);
    released_ += size;
  }
  return answer;
}

Answer::Kind Inspection::ask_about_datagram(std::string_view bytes) {
  if (!step_) step_ = Step{customs_.for_datagram(crossing_, bytes, is_admitted_)};
  const Answer::Kind answer = clear(step_->clearance).kind;
  if (answer != Answer::Kind::wait) step_.reset();
  is_admitted_ = is_admitted_ || (answer == Answer::Kind::allow && screens::names_asked(bytes).empty());
  return answer;
}

}  // namespace backtrail::recorder::gates
