//! One run of a sealer.

use std::{
    fs::File,
    hash::{DefaultHasher, Hasher},
    io,
    os::unix::fs::FileExt,
    rc::Rc,
    time::Duration,
};

use shop_sql_engine::{
    allowance::Deadline,
    error::{DatabaseFault, Result},
    storage::{Broker, Files, on_one_snapshot, watching_the_clock},
};
use shop_sql_wire::supervision::Contents;

use super::copying::{Setbacks, write_copy};
use crate::{
    rules::{Rules, check_fit},
    source::Source,
};

/// Each object that cannot be copied as it is costs one more.
const MAX_ATTEMPTS: usize = 50;

/// `on_fit` is told how many tables the policy leaves out by not naming them.
pub fn make_copy(
    source: &Source,
    rules: &Rules,
    broker: &Broker,
    on_fit: &dyn Fn(usize) -> Result<()>,
) -> Result<Contents> {
    let copy_from = |files: &Rc<Files>, pinning: Option<&Broker>| {
        let mut setbacks = Setbacks::default();
        for _ in 0..MAX_ATTEMPTS {
            let planned = rules.plan_apart(files)?;
            check_fit(&planned, pinning)?;
            on_fit(planned.plan.unnamed_tables)?;
            let copy = Rc::new(broker.empty_copy()?);
            if write_copy(&planned, Rc::clone(&copy), &mut setbacks)? {
                return Ok(copy);
            }
        }
        Err(DatabaseFault::Damaged("too many of its tables cannot be read".into()).into())
    };
    let (copy, depends_on_time) = watching_the_clock(|| match source {
        Source::Sample(bytes) => copy_from(&Files::sample(bytes), None),
        Source::File(_) => {
            let deadline = Deadline::after(Duration::from_millis(rules.policy.limits.timeout_ms));
            on_one_snapshot(broker, deadline, None, |snapshot| copy_from(&snapshot.files(), Some(broker)))
        }
    });
    Ok(Contents { digest: digest(&*copy?)?, depends_on_time })
}

fn digest(copy: &File) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    let mut buffer = vec![0; 64 << 10];
    let mut offset = 0;
    loop {
        let length = copy.read_at(&mut buffer, offset)?;
        if length == 0 {
            return Ok(hasher.finish());
        }
        hasher.write(&buffer[..length]);
        offset += length as u64;
    }
}
