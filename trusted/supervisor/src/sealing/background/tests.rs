use super::*;

fn costly_schedule(start: Instant) -> BackgroundSchedule {
    BackgroundSchedule { is_copy_costly: true, ..BackgroundSchedule::new(start) }
}

#[test]
fn a_cheap_copy_is_never_warm() {
    let start = Instant::now();
    assert!(!BackgroundSchedule::new(start).is_warm_at(start));
}

#[test]
fn a_copy_is_warm_for_five_minutes_after_a_call_whatever_runs_meanwhile() {
    let start = Instant::now();
    let second = |number| start + Duration::from_secs(number);
    let mut schedule = costly_schedule(start);
    schedule.record_background_run(Duration::from_secs(1), second(290));
    schedule.record_look(second(290));
    assert!(schedule.is_warm_at(second(299)));
    assert!(!schedule.is_warm_at(second(300)));

    schedule.record_call(second(1000));
    assert!(schedule.is_warm_at(second(1299)));
    assert!(!schedule.is_warm_at(second(1300)));
}

#[test]
fn all_warm_copies_together_run_for_less_than_a_tenth_of_the_time() {
    for (run_ms, warm_copies) in [(1, 1), (99, 1), (150, 1), (7000, 1), (50, 3), (400, 64)] {
        let start = Instant::now();
        let run_time = Duration::from_millis(run_ms);
        let mut schedule = costly_schedule(start);
        schedule.record_background_run(run_time, start + run_time);
        // A call and its run do not shorten the rest.
        schedule.record_call(start + run_time);
        schedule.record_look(start + run_time);
        let period = schedule.earliest_look(warm_copies) - start;
        assert!(run_time * warm_copies < period / 10, "{warm_copies} runs of {run_ms} ms");
        assert!(period >= LOOK_INTERVAL);
    }
}
