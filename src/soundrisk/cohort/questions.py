"""What only the user can settle, gathered into one message with the options ready to paste."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from soundrisk.errors import DataError
from soundrisk.settings import as_options
from soundrisk.text import count

NUMBER_MENDS = ("missing", "recode", "decimal", "thousands")

type Options = Sequence[tuple[str, str | bool]]


@dataclass(frozen=True)
class Question:
    """A finding, and each answer with the options that give it. The likeliest answer comes first."""

    finding: str
    answers: Mapping[str, Options]

    def of_numbers(self, options: Sequence[str] = NUMBER_MENDS) -> Question:
        """For a column that must stay a number: only the answers that start with one of these options."""
        answers = {answer: it for answer, it in self.answers.items() if it[0][0] in options}
        return Question(self.finding, answers or {"Keep only numbers in that column.": []})


def unanswered(questions: Sequence[Question], source: str) -> DataError:
    """The error that asks them all. A traceback also shows the options as Python keywords."""
    lines = [f"{count(len(questions), 'question')} about {source} must be settled first."]
    for number, question in enumerate(questions, 1):
        lines += ["", f"{number}. {question.finding}"]
        lines += [
            f"     {answer}{': ' * bool(options)}{as_options(options)}" for answer, options in question.answers.items()
        ]
    likeliest = list(dict.fromkeys(pair for question in questions for pair in next(iter(question.answers.values()))))
    if len(questions) > 1:
        lines += ["", "If the first answer is right each time, add:", f"  {as_options(likeliest)}"]
    error = DataError("\n".join(lines))
    keywords: dict[str, list[str | bool]] = {}
    for keyword, value in likeliest:
        keywords.setdefault(keyword, []).append(value)
    single = ("event", "id", "decimal", "thousands", "dates", "percent", "ids_within_site")
    spelled = [f"{key}={values[0] if key in single else values!r}" for key, values in keywords.items()]
    error.add_note(f"In Python, the options are keywords: {', '.join(spelled)}")
    return error
