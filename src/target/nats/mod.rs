//! Placeholder.

pub(super) fn blueprint() -> anyhow::Result<Box<dyn super::Blueprint>> {
    anyhow::bail!("not built yet")
}
