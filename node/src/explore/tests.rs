//! Tests that the exhaustive search catches each unsafe strategy and setting at the expected
//! bounds.

use super::*;

fn explore(settings: &[(&str, &str)], bounds: Bounds) -> Exploration {
    Space::new(Config::of(3, settings).settings, 3).unwrap().explore(bounds, &mut |_| true)
}

fn bounds(records: u8, elections: u8) -> Bounds {
    Bounds { records, elections, kills: None, power_offs: 0 }
}

fn fails(strategy: &str, bounds: Bounds) -> bool {
    match explore(&[("strategy", strategy)], bounds).end {
        End::Failure(..) => true,
        End::Exhausted => false,
        end => panic!("{end:?}"),
    }
}

/// The expected bounds are those that an independent model of the protocol found.
#[test]
fn each_strategy_fails_from_its_own_bounds_on() {
    let failing = |bounds| {
        let all = crate::Strategy::usual().map(|strategy| strategy.to_string());
        all.filter(|strategy| fails(strategy, bounds)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(failing(bounds(2, 1)), "leader-hw");
    assert_eq!(failing(bounds(2, 2)), "own-hw leader-hw epoch-start");
    assert!(fails("kip101", bounds(3, 3)));
    assert!(!fails("fluss", bounds(1, 1)) && fails("fluss", bounds(2, 1)));
    let power_loss = Bounds { kills: Some(0), power_offs: 1, ..bounds(2, 3) };
    assert_eq!(failing(power_loss), "own-hw leader-hw epoch-start kip101 kip279 kip595");
}

#[test]
fn settings_are_searched_as_they_are() {
    let end = |settings, bounds| explore(settings, bounds).end;
    let steps = ["produce", "elect n2"].map(String::from).into();
    assert_eq!(end(&[("acks", "1")], bounds(1, 1)), End::Failure(AnomalyKind::Lost, steps));
    assert!(matches!(end(&[("unclean-election", "true")], bounds(1, 1)), End::Failure(..)));
    let power_loss = Bounds { power_offs: 2, ..bounds(1, 1) };
    assert!(matches!(end(&[], power_loss), End::Failure(AnomalyKind::Lost, _)));
    assert_eq!(end(&[("fsync", "true")], power_loss), End::Exhausted);
}

#[test]
fn it_says_what_it_reached() {
    let calm = explore(&[], bounds(1, 0)).reached;
    assert_eq!((calm.truncations, calm.double_failovers), (0, 0));
    let Reached { truncations, double_failovers, shrinks_to_an_isr_of_one } =
        explore(&[], bounds(1, 2)).reached;
    assert!(truncations > 0 && double_failovers > 0 && shrinks_to_an_isr_of_one > 0);
}

#[test]
fn a_search_that_is_stopped_has_not_exhausted_anything() {
    let space = Space::new(Settings::default(), 3).unwrap();
    assert_eq!(space.explore(bounds(2, 2), &mut |states| states < 1000).end, End::Stopped);
}
