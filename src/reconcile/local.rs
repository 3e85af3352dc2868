//! Both sides of an exchange in one process, with the wire form between them.

use super::{
    Answer, Cost, Difference, Division, Exchange, ExchangeError, Findings, Index, Limits, Scope, Settled,
    wire,
};

/// Finds all differences between two indexes.
pub fn in_process(ours: &Index, theirs: &Index) -> Result<(Vec<Difference>, Cost), ExchangeError> {
    let mut exchange =
        Exchange::new(&Scope::all(), Settled::default(), Limits::default(), Division::default());
    let findings = run_in_process(&mut exchange, ours, theirs)?;
    Ok((findings.differences, exchange.cost()))
}

/// Runs `exchange` to its end, with `theirs` as the answering side.
pub fn run_in_process(
    exchange: &mut Exchange,
    ours: &Index,
    theirs: &Index,
) -> Result<Findings, ExchangeError> {
    let mut all = Findings::default();
    let mut block = Vec::new();
    while let Some(request) = exchange.next_request(ours) {
        block.clear();
        Answer::to(wire::parse_request(&request.block)?).write(theirs, &mut block, usize::MAX);
        exchange.absorb(ours, request, &block)?;
        while let Some(findings) = exchange.next_findings(ours) {
            all.differences.extend(findings.differences);
            all.outdated.extend(findings.outdated);
        }
    }
    Ok(all)
}
