//! `lockrattle list`.

use crate::plan::{Model, Rotation, value_name};
use crate::tuning;
use crate::workloads::{self, Group, Parameter, Values, Workload};

pub fn describe() -> String {
    let mut lines = Vec::new();
    let suites = |workload: &Workload| -> String {
        let suites = [Group::Core, Group::Regressions].into_iter().filter(|suite| workload.is_in(*suite));
        suites.map(|suite| format!("`{suite}`, ")).collect()
    };
    let mut sections: Vec<String> = Vec::new();
    for section in workloads::ALL.iter().map(|workload| suites(workload)) {
        if !sections.contains(&section) {
            sections.push(section);
        }
    }
    for section in sections {
        lines.push(format!("Workloads in {section}`all`:"));
        for workload in workloads::ALL.iter().filter(|workload| suites(workload) == section) {
            lines.push(format!("  {:<25}{}", workload.name, workload.summary));
            lines.extend(workload.parameters.iter().map(describe_parameter));
        }
    }
    lines.push("\nGroups by the part of the library that they test:".into());
    let parts = Group::ALL.iter().filter(|group| !matches!(group, Group::Core | Group::Regressions));
    lines.extend(parts.map(|group| format!("  {:<9}{}", group.name(), members(*group).join(", "))));
    lines.push("\nParameters that stress adds (the last two wherever a destroy races with a call):".into());
    lines.extend(tuning::PARAMETERS.iter().map(describe_parameter));
    lines.push(
        "\nFix a parameter with --set NAME=VALUE; otherwise the values shown rotate inside a cell.".into(),
    );
    lines.push(
        "\nModels, for --preload model:NAME. They are our own small preloads, not real libraries:".into(),
    );
    lines.extend(Model::all().iter().map(|model| format!("  {:<20}{}", model.name, model.summary)));
    lines.join("\n")
}

fn members(group: Group) -> Vec<String> {
    let member = |workload: &&Workload| {
        if workload.is_in(group) {
            return Some(workload.name.into());
        }
        let (_, values) = workload.partly_in.iter().find(|(other, _)| *other == group)?;
        let parameter = &workload.parameters[0];
        let values: Vec<String> = values.iter().map(|value| value_name(parameter, *value)).collect();
        Some(format!("{} ({}={})", workload.name, parameter.name, values.join(",")))
    };
    workloads::ALL.iter().filter_map(member).collect()
}

fn describe_parameter(parameter: &'static Parameter) -> String {
    let name = |value| value_name(parameter, value);
    let values: Vec<String> = Rotation::new(parameter, None).values.into_iter().map(name).collect();
    let range = match parameter.values {
        Values::Choice(_) => String::new(),
        Values::Drawn => {
            return format!("      {}=N  ({}; a fresh one in each round)", parameter.name, parameter.help);
        }
        Values::Number { least, most, .. } => format!("; any from {} to {}", name(least), name(most)),
    };
    format!("      {}={}  ({}{range})", parameter.name, values.join(","), parameter.help)
}
