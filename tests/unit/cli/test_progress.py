import io

from rich.console import Console

from marketplace.cli.progress import bars, log_lines
from marketplace.events import Event, Mailbox


def logged(timed_events):
    lines, clock = [], [0.0]
    watch = log_lines(lines.append, lambda: clock[0])
    for clock[0], event in timed_events:
        watch(event)
    return lines


def rounds(each, first=0, total=600):
    steps = range(first, total + 1)
    return [((n - first) * each, Event(text="Wave 1", done=n, total=total)) for n in steps]


def test_a_quick_stage_takes_one_line_and_a_long_one_few():
    assert logged(rounds(0.01)) == ["Wave 1"]
    assert logged(rounds(0.1))[1] == "  150 of 600 done; about 45 s left"
    assert 10 < len(logged(rounds(6))) < 30


def test_the_time_left_counts_only_the_rounds_since_a_study_resumed():
    assert logged(rounds(1, first=500))[1] == "  515 of 600 done; about 85 s left"


def test_an_outage_does_not_count_towards_the_time_left():
    events = [(now + 60 * (event.done > 10), event) for now, event in rounds(0.1)]
    assert logged(events)[1] == "  11 of 600 done; about 59 s left"


def test_a_stage_that_is_taken_up_again_is_named_again():
    events = [*rounds(0.01)[:9], (1, Event(text="Releases", total=3)), *rounds(0.01, first=8)]
    assert logged(events) == ["Wave 1", "Releases", "Wave 1"]


def test_a_log_names_who_is_waited_for_and_repeats_every_notice():
    stalled = Event(text="Wave 1", done=1, total=9, slow="waited 20 s for 'b'")
    events = [rounds(1, total=9)[0], (20, stalled), (21, stalled), *[(22, Event(text="Hm"))] * 2]
    assert logged(events) == ["Wave 1", "  1 of 9 done; waited 20 s for 'b'", "Hm", "Hm"]


def test_a_terminal_shows_rounds_the_time_left_and_names_as_they_are():
    screen, clock = Console(file=io.StringIO(), force_terminal=True, width=160), [0.0]
    with bars(screen, lambda: clock[0]) as watch:
        for clock[0], event in rounds(2)[:301]:
            watch(event.model_copy(update={"slow": "'[b]' is slow"}))
    shown = screen.file.getvalue()
    assert "300/600" in shown and "about 10 min left; '[b]' is slow" in shown


def test_a_mailbox_gives_each_whole_event_once(tmp_path):
    mailbox, event = Mailbox(tmp_path), Event(text="Ünï", done=1, total=2)
    mailbox.post(event)
    line = (tmp_path / "events.jsonl").read_bytes()
    for piece in (line[:9], line[9:]):
        with (tmp_path / "events.jsonl").open("ab") as file:
            file.write(piece)
        assert (mailbox.news(), mailbox.news()) == ([event], [])
