//! Placeholder.

pub(super) fn blueprint(_path: &std::path::Path) -> anyhow::Result<Box<dyn super::Blueprint>> {
    anyhow::bail!("not built yet")
}
