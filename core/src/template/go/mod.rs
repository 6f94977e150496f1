//! Evaluates Go templates, as Rill writes them.
//!
//! `gotmpl` parses them. They are evaluated here, because its values cannot tell data from the
//! author's text, hold no times, and its errors have no line.

mod functions;
mod time;
mod values;

use gotmpl::TemplateError;
use gotmpl::parse::{BranchNode, Expr, ListNode, Node, Number, Parser, PipeNode};

use self::values::{Section, Term};
use super::data::Marks;
use super::text::line_in;
use super::{MAX_OUTPUT, RUNAWAY, Renderer, Scope, Template, invalid};
use crate::{Location, Result};
use alluvia_abi::Value;

/// How many steps an evaluation may take. A step is an action, a loop turn or 64 bytes of text.
const FUEL: usize = 1_000_000;

pub(super) fn parse(text: &str, location: &Location) -> Result<ListNode> {
    match Parser::new(text, "{{", "}}").and_then(Parser::parse) {
        Ok((tree, _)) => Ok(tree),
        Err(
            TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. },
        ) => {
            Err(invalid(format!("the template is not valid: {message}"))
                .at(line_in(location, line)))
        }
        Err(error) => Err(invalid(error.to_string()).at(location.clone())),
    }
}

pub(super) fn evaluate(
    renderer: &Renderer,
    template: &Template,
    tree: &ListNode,
    scope: &Scope<'_>,
    name: Option<&str>,
) -> Result<(String, Marks)> {
    let root = Term::Section(Section::Root);
    let mut run = Evaluator {
        renderer,
        scope,
        name,
        marks: Marks::default(),
        variables: vec![("$".to_owned(), root.clone())],
        output: String::new(),
        fuel: FUEL,
        line: 1,
    };
    match run.list(tree, &root) {
        Ok(_) => Ok((run.output, run.marks)),
        Err(error) => Err(error.at(line_in(template.location(), run.line))),
    }
}

struct Evaluator<'a> {
    renderer: &'a Renderer,
    scope: &'a Scope<'a>,
    /// The model's name.
    name: Option<&'a str>,
    marks: Marks,
    variables: Vec<(String, Term)>,
    output: String,
    fuel: usize,
    line: usize,
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

impl Evaluator<'_> {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        let left = self.fuel.checked_sub(1 + bytes / 64);
        self.fuel =
            left.filter(|_| self.output.len() <= MAX_OUTPUT).ok_or_else(|| invalid(RUNAWAY))?;
        Ok(())
    }

    fn list(&mut self, list: &ListNode, dot: &Term) -> Result<Flow> {
        self.spend(0)?;
        for node in &list.nodes {
            let declared = self.variables.len();
            let flow = self.node(node, dot)?;
            if !matches!(node, Node::Action(_)) {
                self.variables.truncate(declared);
            }
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn node(&mut self, node: &Node, dot: &Term) -> Result<Flow> {
        match node {
            Node::Text(text) => {
                self.spend(text.text.len())?;
                self.output.push_str(&text.text);
            }
            Node::Action(action) => {
                let term = self.pipeline(&action.pipe, dot)?;
                if action.pipe.decl.is_empty() {
                    let text = self.print(&term)?;
                    self.output.push_str(&text);
                }
                self.bind(&action.pipe, &[term])?;
            }
            Node::If(branch) | Node::With(branch) => {
                let term = self.pipeline(&branch.pipe, dot)?;
                self.bind(&branch.pipe, std::slice::from_ref(&term))?;
                if !self.is_true(&term)? {
                    return self.otherwise(branch, dot);
                }
                return self
                    .list(&branch.body, if matches!(node, Node::If(_)) { dot } else { &term });
            }
            Node::Range(branch) => return self.range(branch, dot),
            Node::List(list) => return self.list(list, dot),
            Node::Break(_) => return Ok(Flow::Break),
            Node::Continue(_) => return Ok(Flow::Continue),
            Node::Template(_) | Node::Define(_) => {
                return Err(invalid("`template` is not supported"));
            }
        }
        Ok(Flow::Next)
    }

    fn otherwise(&mut self, branch: &BranchNode, dot: &Term) -> Result<Flow> {
        branch.else_body.as_ref().map_or(Ok(Flow::Next), |body| self.list(body, dot))
    }

    fn range(&mut self, branch: &BranchNode, dot: &Term) -> Result<Flow> {
        let term = self.pipeline(&branch.pipe, dot)?;
        let entries = self.entries(&term)?;
        if entries.is_empty() {
            return self.otherwise(branch, dot);
        }
        let declared = self.variables.len();
        for entry in entries {
            self.variables.truncate(declared);
            self.bind(&branch.pipe, &entry)?;
            if self.list(&branch.body, &entry[1])? == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    /// Gives the last of `terms` to the variables that `pipe` declares or assigns.
    fn bind(&mut self, pipe: &PipeNode, terms: &[Term]) -> Result<()> {
        for (name, term) in pipe.decl.iter().rev().zip(terms.iter().rev()) {
            if pipe.is_assign {
                *self.variable(name)? = term.clone();
            } else {
                self.variables.push((name.to_string(), term.clone()));
            }
        }
        Ok(())
    }

    fn variable(&mut self, name: &str) -> Result<&mut Term> {
        self.spend(self.variables.len())?;
        let found = self.variables.iter_mut().rev().find(|(own, _)| own == name);
        found.map(|(_, term)| term).ok_or_else(|| invalid(format!("`{name}` is not declared")))
    }

    fn pipeline(&mut self, pipe: &PipeNode, dot: &Term) -> Result<Term> {
        let mut piped = None;
        for command in &pipe.commands {
            self.line = command.pos.line;
            let term = match &command.args[..] {
                [Expr::Identifier(_, name), arguments @ ..] => {
                    self.call(name, arguments, piped, dot)?
                }
                [only] if piped.is_none() => self.expression(only, dot)?,
                _ => return Err(invalid("only a function can be given arguments")),
            };
            self.spend(term.size())?;
            piped = Some(term);
        }
        piped.ok_or_else(|| invalid("this tag is empty"))
    }

    fn call(
        &mut self,
        name: &str,
        given: &[Expr],
        piped: Option<Term>,
        dot: &Term,
    ) -> Result<Term> {
        let mut arguments = Vec::new();
        for argument in given {
            let term = self.expression(argument, dot)?;
            self.spend(term.size())?;
            if matches!(name, "and" | "or") && self.is_true(&term)? == (name == "or") {
                return Ok(term);
            }
            arguments.push(term);
        }
        arguments.extend(piped);
        self.function(name, &arguments)
    }

    fn expression(&mut self, expression: &Expr, dot: &Term) -> Result<Term> {
        let (start, fields) = match expression {
            Expr::Dot(_) => return Ok(dot.clone()),
            Expr::Field(_, fields) => (dot.clone(), fields),
            Expr::Variable(_, name, fields) => (self.variable(name)?.clone(), fields),
            Expr::Chain(_, start, fields) => (self.expression(start, dot)?, fields),
            Expr::Identifier(_, name) => return self.function(name, &[]),
            Expr::Pipe(_, pipe) => return self.pipeline(pipe, dot),
            Expr::String(_, text) => return Ok(Term::own(&**text)),
            Expr::Number(_, Number::Int(number)) => return Ok(Term::own(*number)),
            Expr::Number(_, Number::Uint(number)) => {
                return Ok(Term::own(Value::Decimal(number.to_string())));
            }
            Expr::Number(_, Number::Float(number)) => return Ok(Term::own(Value::Double(*number))),
            Expr::Bool(_, flag) => return Ok(Term::flag(*flag)),
            Expr::Nil(_) => return Ok(Term::own(Value::Null)),
        };
        fields.iter().try_fold(start, |term, field| self.field(&term, field))
    }
}
