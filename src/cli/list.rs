//! `lockrattle list`.

use crate::plan::{Model, Rotation, value_name};
use crate::tuning;
use crate::workloads::{self, Group, Parameter, Values};

pub fn describe() -> String {
    let mut lines = Vec::new();
    let mut sections: Vec<&[Group]> = Vec::new();
    for workload in workloads::ALL {
        if !sections.contains(&workload.groups) {
            sections.push(workload.groups);
        }
    }
    for groups in sections {
        let names: String = groups.iter().map(|group| format!("`{group}`, ")).collect();
        lines.push(format!("Workloads in {names}`all`:"));
        for workload in workloads::ALL.iter().filter(|workload| workload.groups == groups) {
            lines.push(format!("  {:<25}{}", workload.name, workload.summary));
            lines.extend(workload.parameters.iter().map(describe_parameter));
        }
    }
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
