//! This module measures how far consumers were behind producers over the course of a run.

use floodmark_history::View;

/// Divides the run into `points` equal periods. For the end of each, it returns the time and how
/// many acknowledged records no `ok` poll had yet returned.
pub(super) fn unread(view: View, points: usize) -> Vec<(u64, usize)> {
    let (mut acknowledgements, mut reads): (Vec<u64>, Vec<u64>) = (view.deliveries().into_iter())
        .filter_map(|record| Some((record.acknowledged?, record.read.unwrap_or(u64::MAX))))
        .filter(|(acknowledged, read)| acknowledged < read)
        .unzip();
    acknowledgements.sort_unstable();
    reads.sort_unstable();

    let (start, end) = view.time_span();
    let at = |point| {
        let time = start + (u128::from(end - start) * point / points as u128) as u64;
        let so_far = |times: &[u64]| times.partition_point(|&other| other <= time);
        (time, so_far(&acknowledgements) - so_far(&reads))
    };
    (1..=points as u128).map(at).collect()
}

#[cfg(test)]
mod tests {
    use floodmark_history::History;

    use super::*;

    #[test]
    fn a_record_is_unread_from_its_acknowledgement_to_its_first_poll() {
        let events = r#"
            {"time":0,"type":"invoke","process":0,"f":"send","value":[["send",0,1]]}
            {"time":1,"type":"ok","process":0,"f":"send","value":[["send",0,[0,1]]]}
            {"time":2,"type":"invoke","process":0,"f":"send","value":[["send",0,2]]}
            {"time":10,"type":"ok","process":0,"f":"send","value":[["send",0,[1,2]]]}
            {"time":19,"type":"invoke","process":1,"f":"poll","value":[["poll"]]}
            {"time":20,"type":"ok","process":1,"f":"poll","value":[["poll",{"0":[[0,1],[1,2]]}]]}
        "#;
        let points = unread(View::new(&History::read(events.as_bytes()).unwrap()), 4);
        assert_eq!(points, [(5, 1), (10, 2), (15, 2), (20, 0)]);
    }
}
