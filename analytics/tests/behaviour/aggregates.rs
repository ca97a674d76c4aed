//! Aggregates against a naive calculation.

use trundle_analytics::aggregate::{Fold, Ranks, Rolling, Sample, Totals};
use trundle_streams::Time;

use crate::Rig;

const ALL: &str = "n = 'count(x)', sum = 'sum(x)', mean = 'mean(x)', min = 'min(x)', max = 'max(x)', sd = 'stddev(x)', \
    first = 'first(x)', last = 'last(x)', slope = 'slope(x)', median = 'median(x)', p90 = 'percentile(x, 90)'";

fn naive_percentile(mut values: Vec<f64>, percent: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 - 1.0) * percent / 100.0;
    let at = |rank: f64| values.get(rank as usize).copied().unwrap_or(f64::NAN);
    at(rank.floor()) * (1.0 - rank.fract()) + at(rank.ceil()) * rank.fract()
}

fn naive(points: &[(f64, f64)]) -> Vec<f64> {
    let (times, values): (Vec<_>, Vec<_>) = points
        .iter()
        .copied()
        .filter(|point| !point.1.is_nan())
        .unzip();
    let n = values.len() as f64;
    if values.is_empty() {
        return [vec![0.0], vec![f64::NAN; 10]].concat();
    }
    let mean = |of: &[f64]| of.iter().sum::<f64>() / n;
    let moment = |a: &[f64], b: &[f64]| {
        a.iter()
            .zip(b)
            .map(|(x, y)| (x - mean(a)) * (y - mean(b)))
            .sum::<f64>()
    };
    let rank = |percent| naive_percentile(values.clone(), percent);
    let stddev = (moment(&values, &values) / (n - 1.0)).sqrt();
    let slope = moment(&times, &values) / moment(&times, &times);
    vec![
        n,
        mean(&values) * n,
        mean(&values),
        rank(0.0),
        rank(100.0),
        stddev,
        values[0],
        values[values.len() - 1],
        slope,
        rank(50.0),
        rank(90.0),
    ]
}

#[test]
fn every_aggregate_agrees_with_a_naive_one_also_after_a_spike_has_left() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut points: Vec<_> = (0..300)
        .map(|n| (1e6 + f64::from(n) / 2.0, 1000.0 + random.f64()))
        .collect();
    points[100].1 = 1e15;
    (200..230)
        .chain([7, 50])
        .for_each(|index| points[index].1 = f64::NAN);

    let sliding = |len: usize| {
        (1..=300_usize)
            .map(|end| &points[end.saturating_sub(len)..end])
            .collect::<Vec<_>>()
    };
    for (step, groups) in [
        ("window = { last = 7", sliding(7)),
        ("window = { last = '6s'", sliding(12)),
        ("batch = { every = 7", points.chunks(7).collect()),
        ("batch = { every = '10s'", points.chunks(20).collect()),
    ] {
        let mut rig = Rig::steps(&format!("{{ {step}, compute = {{ {ALL} }} }} }}"));
        for (t, x) in &points {
            rig.send(&format!(r#"{{"t":{t},"x":{x}}}"#));
        }
        assert_eq!(rig.finish().records("p").count(), groups.len());
        for (record, group) in rig.records("p").zip(groups) {
            let scale = group.iter().fold(0.0_f64, |most, point| most.max(point.1));
            for (got, wanted) in record
                .values()
                .iter()
                .rev()
                .zip(naive(group).into_iter().rev())
            {
                let close = got
                    .as_f64()
                    .map_or(wanted.is_nan(), |got| (got - wanted).abs() <= 1e-13 * scale);
                assert!(close, "{step}: {got} is not {wanted} in {record}");
            }
        }
    }
}

#[test]
fn a_long_sum_gathers_no_rounding_error() {
    let mut totals = Rolling::<Totals>::default();
    // Added to this one by one, each would be rounded away, as after billions of values.
    totals.add(1e16, Sample::batched(Time::ZERO));
    (0..2_000_000).for_each(|_| totals.add(0.5, Sample::batched(Time::ZERO)));
    assert!((totals.summary().sum() - 1e16 - 1e6).abs() < 2e4);
}

#[test]
fn percentiles_of_a_long_window_with_many_equal_values_are_exact() {
    let mut random = fastrand::Rng::with_seed(2);
    let values: Vec<_> = (0..20_000)
        .map(|n| f64::from(n / 4000 + random.u32(..3)))
        .collect();
    let mut ranks = Ranks::default();
    for (index, value) in values.iter().enumerate() {
        if index >= 5001 {
            ranks.evict();
        }
        ranks.add(*value, Sample::sliding(Time::ZERO));
        if index % 500 == 0 {
            let percent = f64::from(random.u8(..=100));
            assert_eq!(
                ranks.percentile(percent),
                naive_percentile(values[index.saturating_sub(5000)..=index].to_vec(), percent)
            );
        }
    }
}
